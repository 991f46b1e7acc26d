// The explorer: keeps the graph, the listing and the panel in step with a model, and goes back.
//
// The host is the widget or the page. Its `ask(request)` changes the model, and resolves to an
// answer, which has an `error` if it failed. `onTrouble` reports on the connection.

const WHOLE = "whole";

function mount(el, model, host) {
  const history = [];
  const seen = {}; // the model's values that are on screen
  let facts, view, flowsOf, flowsAsked, trouble = "", failure = "", pending = 0;

  const selected = () => facts.instructions.has(model.get("address")) ? model.get("address") : null;
  const canSelect = (address) => !host.alone || facts.instructions.has(address);

  function set(name, value) {
    model.set(name, value);
    model.save_changes();
  }

  // Moving about

  function here() {
    const scrolled = { pose: graph.camera.pose, listing: listing.element.scrollTop, side: side.scrollTop };
    return { entry: facts.entry, part: view.part, address: selected(), ...scrolled };
  }

  function remember(place) {
    history.push(place);
    back.disabled = false;
  }

  // Resolves to whether it got there.
  async function show({ entry, part, address = null }) {
    failure = "";
    if (entry === undefined ? address === null || facts.instructions.has(address) : entry === facts.entry && part === view.part) {
      set("address", address); // the host opens any fold that hides it
    } else {
      root.ariaBusy = ++pending > 0;
      failure = (await host.ask({ action: "show", entry, part, address })).error ?? "";
      root.ariaBusy = --pending > 0;
    }
    refresh();
    return !failure;
  }

  async function go(to, list) {
    const from = { ...here(), list }, arrived = await show(to);
    if (arrived) remember(from);
    return arrived;
  }

  async function goBack() {
    const place = history.pop();
    back.disabled = !history.length;
    if (!await show(place)) return remember(place);
    graph.camera.pose = place.pose;
    listing.scrollTo(place.listing);
    side.scrollTop = place.side;
    if (place.list) search.reopen(place.list);
  }

  function select(address) {
    if (address !== selected() && (address === null || canSelect(address))) go({ address });
    else if (address === selected()) reveal();
  }

  async function unfold(part, address) {
    const { x, y, scale } = graph.camera.pose, before = graph.boxOf(address), inPlace = part.startsWith(`${view.part}/rows`);
    if (part === view.part) look();
    else if (!await go({ entry: facts.entry, part, address: inPlace ? selected() : null })) listing.start(address);
    else if (inPlace) {
      const after = graph.boxOf(address); // stays where it was under the pointer
      graph.camera.pose = { x: x + (before.x - after.x) * scale, y: y + (before.y - after.y) * scale, scale };
      listing.start(address);
    }
  }

  function onKey(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) {
      const order = [...facts.instructions.keys()], from = facts.instructions.get(selected());
      set("address", from ? order[from.number + by] ?? from.address : view.start);
    } else if (event.key === "+" || event.key === "=") graph.camera.zoom(1.3);
    else if (event.key === "-") graph.camera.zoom(1 / 1.3);
    else if (event.key === "Escape") select(null);
    else return;
    event.preventDefault();
  }

  // The elements

  const ownsWheel = () => host.alone || root.matches(":focus-within");
  const graph = createGraph({ select, unfold, ownsWheel, look: (address) => listing.follow(address) });
  const listing = createListing({ select, look: graph.follow, isPictured: (address) => Boolean(graph.boxOf(address)) });
  const search = createSearch(host, go);
  const side = h("aside", { className: "gf-panel", tabIndex: -1 });
  const heading = h("div", { className: "gf-title" });
  const footer = h("div", { className: "gf-footer" });
  const message = h("div", { className: "gf-message", role: "alert" });
  const back = button("←", "Go back", goBack);
  const whole = button("Whole function", "Show the whole function", () => unfold(WHOLE, facts.entry));
  const hottest = button("Hottest loop", "Show the hottest loop: the longest of those nested deepest",
    () => unfold(facts.loops[0].part, facts.loops[0].header));
  const shade = h("select", { ariaLabel: "Shade the blocks", onchange: () => set("shade", shade.value) });
  const main = h("div", { className: "gf-main" }, graph.element, listing.element, side);
  const panes = h("select", { ariaLabel: "Choose the panes" },
    Object.entries({ both: "Graph and listing", graph: "Graph", listing: "Listing" }).map(([value, text]) => h("option", { value }, text)));
  const root = h("div", { className: `gf gf-card gf-explorer ${host.alone ? "gf-alone" : ""}` },
    h("div", { className: "gf-tools" },
      h("div", { className: "gf-where" }, back, search.element, heading),
      h("div", { className: "gf-controls" }, whole, hottest, shade, panes)),
    message,
    main,
    footer);
  graph.element.append(h("span", { className: "gf-zoom", onclick: (event) => event.stopPropagation() },
    button("−", "Zoom out", () => graph.camera.zoom(1 / 1.3)),
    button("+", "Zoom in", () => graph.camera.zoom(1.3)),
    button("Fit", "Fit the graph", () => graph.camera.fit())));
  panes.onchange = () => {
    const address = main.dataset.panes === "graph" ? graph.atCentre() : listing.atCentre();
    main.dataset.panes = panes.value;
    graph.start(view.start);
    graph.follow(address);
    listing.follow(address);
  };
  main.dataset.panes = panes.value;
  root.dataset.lmSuppressShortcuts = "true"; // else JupyterLab takes the keys for its commands
  graph.element.onkeydown = listing.element.onkeydown = onKey;
  back.disabled = true;
  el.append(root);

  // Showing the model

  function showFunction() {
    facts = indexFacts(model.get("_facts"));
    flowsAsked = false;
    listing.load(facts);
    hottest.hidden = !facts.loops.length;
    fill(shade, [{ name: "none", title: "No shading" }, ...facts.shadings].map(({ name, title }) => h("option", { value: name }, title)));
  }

  function showPicture() {
    view = model.get("_view");
    graph.draw(view, facts);
    fill(heading, h("b", { title: facts.name }, view.title), h("small", { title: view.subtitle }, view.subtitle));
    whole.disabled = view.part === WHOLE;
    const sample = (look) => svgElement("svg", { class: "gf-graph", width: 26, height: 8 },
      svgElement("g", { class: look }, svgElement("path", { class: "line", d: "M0,4h26" })));
    fill(footer, view.legend.map(([name, look]) => h("span", {}, sample(look), ` ${name}`)),
      view.symbols.map(([sign, name, hue]) => h("span", {}, h("span", { className: `gf-sign gf-${hue}` }, sign), ` ${name}`)),
      h("span", { className: "gf-notes" }, [...view.notes, ...facts.notes].join(" ")));
  }

  function showShade() {
    shade.value = model.get("shade");
    graph.shade(shade.value);
    listing.shade(shade.value);
  }

  function showSelection() {
    const address = selected(), flows = address === null ? null : flowsOf?.(address);
    const roles = new Map([
      ...(flows?.uses ?? []).map(([at]) => [at, "use"]),
      ...(flows?.definitions ?? []).map(([at]) => [at, "definition"]),
      ...(facts.instructions.get(address)?.awaited ?? []).map(([at]) => [at, "definition"]),
      [address, "selected"],
    ]);
    graph.mark(roles);
    listing.mark(roles);
    const panel = createPanel(facts, view, { select, canSelect, unfold }), top = side.scrollTop;
    const waiting = trouble || failure ? "Definitions and uses need Python." : "Following definitions and uses…";
    if (side.matches(":focus-within")) side.focus({ preventScroll: true }); // a link is about to go
    fill(side, address === null ? panel.overview() : panel.instruction(address, flows, waiting));
    side.scrollTop = top;
    if (address !== null && !flows && !flowsAsked) askForFlows();
  }

  async function askForFlows() {
    flowsAsked = true;
    await null; // so that the selection is sent first, and its picture does not wait
    const asked = facts;
    let answer;
    do answer = await host.ask({ action: "flows" });
    while (answer.working && facts === asked);
    if (answer.error) {
      failure = answer.error;
      refresh();
    }
  }

  function reveal() {
    if (selected() === null) return;
    graph.reveal(selected());
    listing.reveal(selected());
  }

  function look() {
    graph.start(view.start);
    listing.start(view.start);
    reveal();
  }

  function refresh() {
    const changed = (name) => seen[name] !== model.get(name) && (seen[name] = model.get(name), true);
    const [newFacts, newView, newFlows, newAddress, newShade] = ["_facts", "_view", "_flows", "address", "shade"].map(changed);
    if (newFacts) showFunction();
    if (newFlows) flowsOf = seen._flows && indexFlows(seen._flows);
    if (newView) showPicture();
    if (newView || newShade) showShade();
    if (newFacts || newAddress) side.scrollTop = 0;
    if (newView || newFlows || newAddress || failure) showSelection();
    if (newView || newFlows || newAddress || newShade) listing.paint();
    if (newView) look();
    else if (newAddress) reveal();
    message.textContent = trouble || failure;
  }

  for (const name of ["_view", "_flows", "address", "shade"]) model.on(`change:${name}`, refresh);
  host.onTrouble = (text) => {
    trouble = text;
    refresh();
  };
  refresh();

  // A widget is drawn before it has a size.
  let sized = main.clientWidth > 0;
  const observer = new ResizeObserver(() => {
    if (!sized && main.clientWidth) look();
    sized ||= main.clientWidth > 0;
    listing.paint(false);
  });
  observer.observe(main);
  return () => observer.disconnect();
}
