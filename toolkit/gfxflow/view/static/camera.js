// Pan and zoom for one SVG inside a frame.

const LEAST_SCALE = 0.02;
const MOST_SCALE = 3;
const READABLE_SCALE = 0.75;
const DRAG_THRESHOLD = 4;

function createCamera(frame, stage, ownsWheel) {
  let x = 0, y = 0, scale = 1;

  const apply = () => { stage.style.transform = `translate(${x}px, ${y}px) scale(${scale})`; };
  const size = () => stage.firstElementChild.viewBox.baseVal;

  function zoom(factor, atX = frame.clientWidth / 2, atY = frame.clientHeight / 2) {
    const next = Math.min(MOST_SCALE, Math.max(LEAST_SCALE, scale * factor));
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

  // Move an element into the frame, if it is not well inside already.
  function reveal(element) {
    if (scale < READABLE_SCALE / 2) zoom(READABLE_SCALE / scale);
    const inner = element.getBoundingClientRect(), outer = frame.getBoundingClientRect();
    if (inner.left < outer.left || inner.right > outer.right) {
      x += outer.left + Math.max(10, (outer.width - inner.width) / 2) - inner.left;
    }
    if (inner.top < outer.top + 10 || inner.top > outer.bottom - 50) {
      y += outer.top + outer.height / 3 - inner.top;
    }
    apply();
  }

  // In a notebook the wheel belongs to the page until the graph has been clicked.
  frame.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) {
      const outer = frame.getBoundingClientRect();
      const step = Math.max(-30, Math.min(30, event.deltaY));
      zoom(Math.exp(-step / 120), event.clientX - outer.left, event.clientY - outer.top);
    } else if (ownsWheel || frame.matches(":focus-within")) {
      x -= event.deltaX;
      y -= event.deltaY;
      apply();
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
    [x, y] = [nextX, nextY];
    apply();
  });
  frame.addEventListener("click", (event) => {
    if (grip?.moved) event.stopImmediatePropagation();
    grip = null;
  }, true);

  return { zoom, fit, reveal, start: () => fit(READABLE_SCALE) };
}
