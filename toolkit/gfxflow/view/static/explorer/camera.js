// Pan and zoom for one SVG inside a frame. An area is { x, y, width, height } in the SVG's units.

const LEAST_SCALE = 0.005;
const MOST_SCALE = 3;
const READABLE_SCALE = 0.85;
const LEGIBLE_SCALE = 0.7;
const BESIDE_A_BOX = 90; // room for its edges
const DRAG_THRESHOLD = 4;
const KEPT_IN_FRAME = 80; // pixels of the picture, however far it is pushed

// `onPan` hears of the user's own moves.
function createCamera(frame, stage, ownsWheel, onPan) {
  let x = 0, y = 0, scale = 1;

  const size = () => stage.firstElementChild.viewBox.baseVal;
  const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
  const apply = () => { stage.style.transform = `translate(${x}px, ${y}px) scale(${scale})`; };

  function pan(toX, toY) {
    x = clamp(toX, KEPT_IN_FRAME - size().width * scale, frame.clientWidth - KEPT_IN_FRAME);
    y = clamp(toY, KEPT_IN_FRAME - size().height * scale, frame.clientHeight - KEPT_IN_FRAME);
    apply();
    onPan();
  }

  function zoom(factor, atX = frame.clientWidth / 2, atY = frame.clientHeight / 2) {
    const next = clamp(scale * factor, LEAST_SCALE, MOST_SCALE);
    x = atX - (atX - x) * next / scale;
    y = atY - (atY - y) * next / scale;
    scale = next;
    apply();
  }

  // Show everything, unless that would take a scale below `least`.
  function fit(least = LEAST_SCALE) {
    const { width, height } = size();
    scale = Math.max(least, Math.min(1, frame.clientWidth / width, frame.clientHeight / height));
    x = (frame.clientWidth - width * scale) / 2;
    y = Math.max(0, (frame.clientHeight - height * scale) / 2);
    apply();
  }

  // Bring an area in from the sides, and put its top at a share of the frame's height.
  function align(area, share) {
    const left = x + area.x * scale, width = area.width * scale;
    if (left < 0 || left + width > frame.clientWidth) x += Math.max(8, (frame.clientWidth - width) / 2) - left;
    const spare = frame.clientHeight - size().height * scale;
    if (share !== undefined) y = spare > 0 ? spare / 2 : clamp(frame.clientHeight * share - area.y * scale, spare, 0);
    apply();
  }

  // Move an area into the frame, if it is not well inside already.
  function reveal(area, share = 1 / 3) {
    if (scale < READABLE_SCALE / 2) zoom(READABLE_SCALE / scale);
    const top = y + area.y * scale;
    align(area, top < 0 || top > frame.clientHeight - 30 ? share : undefined);
  }

  // In a notebook the wheel belongs to the page until the explorer has been clicked.
  frame.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) {
      const outer = frame.getBoundingClientRect();
      zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 120), event.clientX - outer.left, event.clientY - outer.top);
    } else if (ownsWheel()) {
      pan(x - event.deltaX, y - event.deltaY);
    } else {
      return;
    }
    event.preventDefault();
  }, { passive: false });

  let grip = null;
  frame.addEventListener("pointerdown", (event) => {
    if (event.button === 0) grip = { x: event.clientX - x, y: event.clientY - y, moved: false };
  });
  frame.addEventListener("pointermove", (event) => {
    if (!grip || !event.buttons) return;
    const nextX = event.clientX - grip.x, nextY = event.clientY - grip.y;
    if (!grip.moved && Math.hypot(nextX - x, nextY - y) < DRAG_THRESHOLD) return;
    frame.setPointerCapture(event.pointerId);
    grip.moved = true;
    pan(nextX, nextY);
  });
  frame.addEventListener("click", (event) => {
    if (grip?.moved) event.stopImmediatePropagation();
    grip = null;
  }, true);

  return {
    zoom,
    fit,
    align,
    reveal,
    start: (box) => fit(clamp(frame.clientWidth / (box.width + BESIDE_A_BOX), LEGIBLE_SCALE, READABLE_SCALE)),
    centre: () => ({ x: (frame.clientWidth / 2 - x) / scale, y: (frame.clientHeight / 2 - y) / scale }),
    get pose() { return { x, y, scale }; },
    set pose(pose) {
      ({ x, y, scale } = pose);
      apply();
    },
  };
}
