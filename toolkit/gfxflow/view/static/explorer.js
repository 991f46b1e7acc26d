// The explorer: a function's graph, a search box and a side panel, over an anywidget model.

const SVG_SPACE = "http://www.w3.org/2000/svg";
const MOST_RESULTS = 60;
const SHADES = { none: "No shading", pressure: "Register pressure", depth: "Loop depth", class: "Instruction class" };
const CLASS_HUES = { valu: "blue", salu: "amber", matrix: "green", branch: "purple", wait: "grey", other: "grey" };

function svgElement(tag, attributes, text = "") {
  const element = document.createElementNS(SVG_SPACE, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function indexFlows({ flows, values }) {
  const definitions = new Map(), uses = new Map();
  const add = (map, key, item) => map.has(key) ? map.get(key).push(item) : map.set(key, [item]);
  for (const [definition, use, registers] of flows) {
    add(definitions, use, [definition, registers]);
    add(uses, definition, [use, registers]);
  }
  return { definitions, uses, values: new Map(values) };
}

function index(view) {
  return {
    instructions: new Map(view.instructions.map(([address, text, box, live]) => [address, { text, box, live }])),
    sites: new Map(view.sites.map((site) => [site.address, site])),
    ...indexFlows(view),
  };
}

function createSearch(functions, open) {
  const results = h("div", { className: "gf-results", hidden: true, role: "listbox" });
  const input = h("input", {
    type: "search",
    placeholder: `Search ${functions.length.toLocaleString("en")} functions`,
    title: "Words of a name, or an address such as 0x1a00",
    ariaLabel: "Search the functions",
    spellcheck: false,
  });
  let active = 0;

  function choose(action, address) {
    input.value = "";
    input.blur();
    open(action, address);
  }

  function update() {
    const query = input.value.trim().toLowerCase(), words = query.split(/\s+/);
    const found = functions.filter(([, , name]) => words.every((word) => name.toLowerCase().includes(word)));
    const option = (action, address, name, title, detail) =>
      h("div", { role: "option", title, onclick: () => choose(action, address) },
        h("span", {}, name), h("small", {}, detail));
    const options = found.slice(0, MOST_RESULTS).map(([address, short, name, kind, size]) =>
      option("function", address, short, name, `${hex(address)} · ${kind} · ${size.toLocaleString("en")} instructions`));
    if (/^0x[0-9a-f]+$/.test(query)) options.unshift(option("address", Number(query), `Go to ${query}`, "", ""));
    const rest = options.length ? more(found.length - MOST_RESULTS) : h("p", { className: "gf-dim" }, "No function matches.");
    results.replaceChildren(...options, rest || "");
    results.hidden = false;
    step(-active);
  }

  function step(by) {
    const options = [...results.querySelectorAll("[role=option]")];
    active = Math.max(0, Math.min(options.length - 1, active + by));
    options.forEach((option, position) => { option.ariaSelected = position === active; });
    if (options.length) results.scrollTop = options[active].offsetTop - results.clientHeight / 2;
  }

  input.onfocus = input.oninput = update;
  input.onblur = () => { results.hidden = true; };
  results.onmousedown = (event) => event.preventDefault();
  input.onkeydown = (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") step(event.key === "ArrowDown" ? 1 : -1);
    else if (event.key === "Enter") results.querySelector("[aria-selected=true]")?.click();
    else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
  };
  return h("div", { className: "gf-search" }, input, results);
}

// Tint each box, and write above it the figure that the tint stands for.
function shadeBoxes(stage, boxes, shade) {
  stage.querySelectorAll(".gf-shade").forEach((element) => element.remove());
  const top = Math.max(1, ...boxes.map((box) => box?.[shade] ?? 0));
  boxes.forEach((box, number) => {
    if (!box || shade === "none" || box[shade] === null || (shade === "depth" && !box.depth)) return;
    const [hue, strength, label] = {
      pressure: ["red", (box.pressure / top) ** 2, `${box.pressure} live`],
      depth: ["amber", box.depth / top, `loop depth ${box.depth}`],
      class: [CLASS_HUES[box.category] ?? "red", box.share, `${Math.round(box.share * 100)}% ${box.category}`],
    }[shade];
    const body = stage.querySelector(`[data-box="${number}"] .body`), tint = body.cloneNode();
    tint.setAttribute("class", `gf-shade mark ${hue}`);
    tint.setAttribute("fill-opacity", 0.02 + 0.17 * strength);
    body.after(tint, svgElement("text", { class: `gf-shade mark ${hue}`, x: 2, y: -5 }, label));
  });
}

function mount(el, model, standalone) {
  const stage = h("div", { className: "gf-stage" });
  const frame = h("div", { className: "gf-frame", tabIndex: 0, ariaLabel: "Control-flow graph" }, stage);
  const side = h("aside", { className: "gf-panel" });
  const heading = h("div", { className: "gf-title" });
  const footer = h("div", { className: "gf-footer" });
  const message = h("div", { className: "gf-message", role: "alert" });
  const camera = createCamera(frame, stage, standalone);
  const history = [];
  let view, facts, panel, rows;

  function request(action, address, remember = true) {
    const selected = model.get("address");
    if (remember) history.push(selected === null ? ["function", view.entry] : ["address", selected]);
    back.disabled = !history.length;
    if (action === "address" && (standalone || rows.has(address))) {
      set("address", address);
    } else if (standalone) {
      set("address", null);
    } else {
      root.ariaBusy = true;
      model.send({ action, address });
    }
  }

  function set(name, value) {
    model.set(name, value);
    model.save_changes();
  }

  const button = (text, title, onclick) => h("button", { className: "gf-button", title, ariaLabel: title, onclick }, text);
  const back = button("←", "Go back", () => request(...history.pop(), false));
  const whole = button("Whole function", "Show the whole function", () => request("function", view.entry));
  const shade = h("select", { ariaLabel: "Shade the blocks", onchange: () => set("shade", shade.value) },
    Object.entries(SHADES).map(([value, text]) => h("option", { value }, text)));
  const root = h("div", { className: `gf gf-card gf-explorer ${standalone ? "gf-alone" : ""}` },
    h("div", { className: "gf-tools" },
      back,
      !standalone && createSearch(model.get("_functions"), request),
      heading,
      whole,
      shade,
      h("span", { className: "gf-zoom" },
        button("−", "Zoom out", () => camera.zoom(1 / 1.3)),
        button("+", "Zoom in", () => camera.zoom(1.3)),
        button("Fit", "Fit the graph", () => camera.fit()))),
    message,
    h("div", { className: "gf-main" }, frame, side),
    footer);
  root.dataset.lmSuppressShortcuts = "true"; // else JupyterLab takes the keys for its commands
  back.disabled = true;
  el.append(root);

  const fill = (element, ...content) => element.replaceChildren(...h("div", {}, content).childNodes);

  function draw() {
    view = model.get("_view");
    facts = index(view);
    const canGo = (address) => !standalone || facts.instructions.has(address);
    panel = createPanel(facts, canGo, (address) => request("address", address));
    stage.innerHTML = view.svg; // made and escaped by gfxflow.view.svg
    rows = new Map();
    for (const text of stage.querySelectorAll("text[data-address]")) {
      const width = text.parentNode.querySelector(".frame").width.baseVal.value - 6;
      const y = text.y.baseVal[0].value - 12.5, address = text.dataset.address;
      const hit = svgElement("rect", { class: "gf-hit", x: 3, y, width, height: 17, rx: 3, "data-address": address });
      text.before(hit);
      rows.set(Number(address), hit);
    }
    fill(heading, h("b", { title: view.name }, view.title), h("small", {}, view.subtitle));
    whole.hidden = standalone || !view.partial;
    fill(footer, view.legend.map(([name, look]) => {
      const sample = svgElement("svg", { class: "gf-graph", width: 26, height: 8 });
      sample.appendChild(svgElement("g", { class: look })).append(svgElement("path", { class: "line", d: "M0,4h26" }));
      return h("span", {}, sample, ` ${name}`);
    }), h("span", { className: "gf-notes" }, view.notes.join(" ")));
    showShade();
    look();
  }

  function look() {
    if (frame.clientWidth) {
      camera.start();
      const first = rows.get(view.entry) ?? stage.querySelector(".body");
      if (first) camera.reveal(first);
    }
    showSelection();
  }

  function showShade() {
    shade.value = model.get("shade");
    shadeBoxes(stage, view.boxes, shade.value);
  }

  function showSelection() {
    const address = model.get("address"), known = facts.instructions.has(address);
    const holder = (at) => rows.get(at) ?? stage.querySelector(`[data-box="${facts.instructions.get(at)?.box}"] > .frame`);
    for (const element of stage.querySelectorAll("[data-role]")) delete element.dataset.role;
    const mark = (role) => ([at]) => holder(at)?.setAttribute("data-role", role);
    const sent = model.get("_flows"), pending = view.deferred && sent.address !== address;
    if (view.deferred) Object.assign(facts, indexFlows(pending ? { flows: [], values: [] } : sent));
    if (known) {
      facts.uses.get(address)?.forEach(mark("use"));
      facts.definitions.get(address)?.forEach(mark("definition"));
      mark("selected")([address]);
      if (frame.clientWidth) camera.reveal(holder(address));
    }
    fill(side, known ? panel.instruction(address, pending) : panel.overview());
    side.scrollTop = 0;
  }

  frame.addEventListener("click", ({ target }) => {
    const row = target.closest("[data-address]"), box = target.closest("[data-box]");
    const start = Number(box?.dataset.start), number = Number(box?.dataset.box);
    if (row) {
      set("address", Number(row.dataset.address));
    } else if (!box || Number.isNaN(start)) {
      set("address", null);
    } else if (!view.boxes[number]) {
      if (!standalone) request("address", start);
    } else if (standalone || !box.matches(".folded")) {
      fill(side, panel.box(number));
    } else {
      request(box.matches(".amber") ? "loop" : "address", start);
    }
  });

  frame.addEventListener("keydown", (event) => {
    const order = [...rows.keys()], by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) set("address", order[order.indexOf(model.get("address")) + by] ?? model.get("address"));
    else if (event.key === "+" || event.key === "=") camera.zoom(1.3);
    else if (event.key === "-") camera.zoom(1 / 1.3);
    else if (event.key === "Escape") set("address", null);
    else return;
    event.preventDefault();
  });

  model.on("change:_view", draw);
  model.on("change:address", showSelection);
  model.on("change:_flows", showSelection);
  model.on("change:shade", showShade);
  model.on("change:_message", () => { message.textContent = model.get("_message"); });
  model.on("msg:custom", () => { root.ariaBusy = false; });
  draw();

  // A widget is drawn before it has a size.
  const sized = new ResizeObserver(() => {
    if (frame.clientWidth) {
      sized.disconnect();
      look();
    }
  });
  sized.observe(frame);
  return () => sized.disconnect();
}

function standaloneModel(state) {
  const listeners = {};
  return {
    get: (name) => state[name],
    set(name, value) {
      state[name] = value;
      listeners[`change:${name}`]?.();
    },
    on(event, listener) { listeners[event] = listener; },
    save_changes() {},
  };
}

export default { render: ({ model, el }) => mount(el, model, false) };
