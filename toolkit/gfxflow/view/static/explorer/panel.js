// The side panel: the function's peak, loops and sites, or all about one instruction.

const MOST_LINKS = 300;

const badge = ([text, hue]) => h("span", { className: `gf-badge gf-${hue}` }, text);
const links = (items, make) => [items.slice(0, MOST_LINKS).map(make), more(items.length - MOST_LINKS)];

function section(name, title, ...content) {
  return present(content).length > 0 && h("section", { className: `gf-${name}` }, h("h4", {}, title), content);
}

// `on` has select(address), canSelect(address) and unfold(part, address).
function createPanel(facts, view, on) {
  function link(address, text, detail, onclick = () => on.select(address)) {
    return h("button", { className: "gf-link", disabled: address === null || !on.canSelect(address), onclick, title: text },
      h("span", { className: "gf-dim" }, address === null ? "" : `${address.toString(16)} `),
      text,
      detail && h("small", {}, detail));
  }

  const instructionLink = (address, detail) => link(address, facts.instructions.get(address)?.text ?? "", detail);

  function flowLink([address, registers]) {
    return address === null ? link(null, "set before entry", registers) : instructionLink(address, registers);
  }

  function loopLink({ header, part, size, mix }) {
    const made = link(header, size, mix, () => on.unfold(part, header));
    made.ariaCurrent = header === view.loop;
    return made;
  }

  function live(address) {
    const counts = facts.live[facts.instructions.get(address).number];
    return counts && present(["SGPRs", "VGPRs", "AGPRs"].map((name, n) => (n < 2 || counts[n] > 0) && `${counts[n]} ${name}`)).join(", ");
  }

  function site(found) {
    const evidence = new Map(view.evidence).get(found.address);
    return [
      section("site", [`${found.kind} `, badge(found.verdict)],
        evidence?.sentences.map((sentence) => h("p", {}, sentence))
          ?? h("p", { className: "gf-dim" }, "proof.explain(address) has the evidence.")),
      section("targets", "Targets",
        found.targets.map(([address, name]) => link(address, name)),
        more(found.moreTargets),
        found.external.map((name) => link(null, name, "outside this object"))),
      section("assumptions", "Assumes", found.assumptions.map((name) => [badge([name, "amber"]), " "])),
      evidence && section("evidence", "Evidence", evidence.steps.map((step) => link(...step)), more(evidence.moreSteps)),
    ];
  }

  // Until `flows` are there, `waiting` says why.
  function instruction(address, flows, waiting) {
    const { text, block, symbol, awaited = [] } = facts.instructions.get(address);
    return [
      button("✕", "Back to the function's loops and calls", () => on.select(null)),
      h("h3", {}, h("span", { className: "gf-dim" }, `${hex(address)} `), text),
      live(address) && h("p", { className: "gf-dim" }, `Live before it: ${live(address)}`),
      symbol && h("p", {}, badge([`${symbol[0]} ${symbol[1]}`, symbol[2]])),
      section("awaited", "Waits for", links(awaited, ([load, distance]) => instructionLink(load, `distance ${distance}`))),
      facts.findings.filter(([at]) => at === address).map(([, mark, message]) => section("findings", badge(mark), h("p", {}, message))),
      facts.sites.has(address) && site(facts.sites.get(address)),
      flows ? [
        section("values", "Known values", flows.values.map((value) => link(null, value))),
        section("definitions", "Definitions that reach it", links(flows.definitions, flowLink)),
        section("uses", "Uses of its result", links(flows.uses, flowLink)),
      ] : h("p", { className: "gf-dim" }, waiting),
      section("loops", "In the loop", facts.loops.filter(({ header }) => header === block.loop).map(loopLink)),
    ];
  }

  function destinations({ targets, moreTargets, external }) {
    const [first, ...rest] = [...targets.map(([, name]) => name), ...external];
    return rest.length ? `${first} and ${rest.length + moreTargets} more` : first;
  }

  function overview() {
    return [
      section("findings", "Mistakes in the code", links(facts.findings, ([address, mark]) => instructionLink(address, badge(mark)))),
      section("peak", "The function's peak pressure", facts.peak !== null && instructionLink(facts.peak, live(facts.peak))),
      section("loops", "Loops, deepest then longest", links(facts.loops, loopLink),
        !facts.loops.length && h("p", { className: "gf-dim" }, "This function has none.")),
      view.loop !== null && section("blocks", "Blocks of this loop",
        links(view.boxes.filter(Boolean), ({ blocks, size, mix }) => link(blocks[0], size, mix))),
      section("sites", "Calls, returns and jumps", links([...facts.sites.values()], (found) =>
        link(found.address, found.kind, [badge(found.verdict), " ", destinations(found)]))),
      h("p", { className: "gf-dim gf-help" },
        "Click an instruction for its definitions and uses, or a call or return for its evidence. ",
        "Drag to pan. Ctrl and the wheel zoom. The arrow keys step."),
    ];
  }

  return { instruction, overview };
}
