// The picture that Python drew, with the selection and the shading on top.

// `on` has select(address), unfold(part, address), look(address) and ownsWheel().
function createGraph(on) {
  const stage = h("div", { className: "gf-stage" });
  const frame = h("div", { className: "gf-frame", tabIndex: 0, ariaLabel: "Control-flow graph" }, stage);
  const camera = createCamera(frame, stage, on.ownsWheel, () => on.look(atCentre()));
  // Each is a spot: an element with its area, and the address that it shows.
  let view, facts, rows, boxes, holders;

  function draw(newView, newFacts) {
    [view, facts, rows, boxes, holders] = [newView, newFacts, new Map(), [], new Map()];
    stage.innerHTML = view.svg; // made and escaped by gfxflow.view.svg
    const offset = (group) => group.transform.baseVal[0].matrix;
    for (const group of stage.querySelectorAll("[data-box]")) {
      const element = group.querySelector(".frame"), about = view.boxes[boxes.length];
      const x = offset(group).e + offset(group.parentNode).e, y = offset(group).f + offset(group.parentNode).f;
      const width = element.width.baseVal.value, height = element.height.baseVal.value;
      const box = { ...about, element, x, y, width, height, address: Number(group.dataset.start) };
      boxes.push(box);
      box.blocks?.forEach((block) => holders.set(block, box));
      for (const text of group.querySelectorAll("text[data-address], text[data-loop], text.gap")) {
        const top = Number(text.getAttribute("y")) - 12.5, address = Number(text.dataset.address);
        const hit = svgElement("rect", { class: "gf-hit", x: 3, y: top, width: width - 6, height: ROW_HEIGHT, rx: 3 });
        text.before(hit);
        Object.assign(hit.dataset, text.dataset);
        hit.classList.toggle("gap", text.matches(".gap"));
        if (!Number.isNaN(address)) rows.set(address, { element: hit, x, y: y + top, width, height: ROW_HEIGHT, address });
      }
    }
  }

  const boxOf = (address) => holders.get(facts.instructions.get(address)?.block.address);
  const spotOf = (address) => rows.get(address) ?? boxOf(address);

  function atCentre() {
    const { x, y } = camera.centre(), outside = (at, from, size) => Math.max(from - at, at - from - size, 0);
    const distance = (spot) => Math.hypot(outside(x, spot.x, spot.width), outside(y, spot.y, spot.height));
    return [...rows.values(), ...boxes.filter((box) => box.blocks?.length > 1)]
      .reduce((best, spot) => distance(spot) < distance(best) ? spot : best).address;
  }

  function mark(roles) {
    for (const element of stage.querySelectorAll("[data-role]")) delete element.dataset.role;
    for (const [address, role] of roles) spotOf(address)?.element.setAttribute("data-role", role);
  }

  // Tint each box, and write above it the figure that the tint stands for.
  function shade(name) {
    stage.querySelectorAll(".gf-shade").forEach((element) => element.remove());
    for (const { element, tints } of boxes) {
      if (!tints?.[name]) continue;
      const [label, hue, strength] = tints[name], look = `gf-shade mark ${hue}`;
      const body = element.parentNode.querySelector(".body"), tint = body.cloneNode();
      tint.setAttribute("class", look);
      tint.setAttribute("fill-opacity", 0.02 + 0.17 * strength);
      body.after(tint, svgElement("text", { class: look, x: 2, y: -5 }, label));
    }
  }

  frame.addEventListener("click", ({ target }) => {
    const row = target.closest("[data-address]"), box = boxes[target.closest("[data-box]")?.dataset.box];
    const loop = facts.loops.find(({ header }) => header === Number(target.dataset.loop));
    if (row) on.select(Number(row.dataset.address));
    else if (loop) on.unfold(loop.part, loop.header);
    else if (!box || Number.isNaN(box.address)) on.select(null);
    else if (!box.blocks) on.select(box.address);
    else if (box.opens && (box.blocks.length > 1 || target.closest(".gap"))) on.unfold(box.opens, box.address);
    else on.look(box.address);
  });

  const withSpot = (find, act) => (address) => frame.clientWidth && find(address) && act(find(address));
  return {
    element: frame,
    camera,
    draw,
    mark,
    shade,
    boxOf,
    atCentre,
    reveal: withSpot(spotOf, camera.reveal),
    follow: withSpot(spotOf, (spot) => camera.align(spot, 0.5)),
    start: withSpot(boxOf, (box) => {
      camera.start(box);
      camera.reveal(box, 0.1);
    }),
  };
}
