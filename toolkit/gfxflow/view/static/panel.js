// The side panel. Text from the binary only ever becomes text nodes.

const VERDICTS = {
  proven: ["✓", "green"],
  assumed: ["≈", "amber"],
  unresolved: ["✕", "red"],
  unreachable: ["∅", "grey"],
};
const MOST_LINKS = 300;

const hex = (address) => `0x${address.toString(16)}`;

function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function verdictBadge(verdict) {
  const [sign, hue] = VERDICTS[verdict];
  return h("span", { className: `gf-badge gf-${hue}` }, `${sign} ${verdict}`);
}

function section(name, title, ...content) {
  const parts = content.flat(Infinity).filter(Boolean);
  return parts.length && h("section", { className: `gf-${name}` }, h("h4", {}, title), parts) || null;
}

function more(number) {
  return number > 0 && h("p", { className: "gf-dim" }, `and ${number.toLocaleString("en")} more`);
}

// `facts` is the view, indexed by address. `go` selects an address for which `canGo` holds.
function createPanel(facts, canGo, go) {
  function link(address, text, detail) {
    const live = address !== null && canGo(address);
    return h("button", { className: "gf-link", disabled: !live, onclick: () => go(address), title: text },
      h("span", { className: "gf-dim" }, address === null ? "" : `${address.toString(16)} `),
      text,
      detail && h("small", {}, detail));
  }

  const links = (items, make) => [items.slice(0, MOST_LINKS).map(make), more(items.length - MOST_LINKS)];

  function flows(items) {
    return links(items, ([address, registers]) => address === null
      ? link(null, "set before entry", registers)
      : link(address, facts.instructions.get(address)?.text ?? "", registers));
  }

  function site(found) {
    return [
      section("site", [`${found.kind} `, verdictBadge(found.verdict)],
        found.sentences.map((sentence) => h("p", {}, sentence)),
        !found.sentences.length && h("p", { className: "gf-dim" }, "proof.explain(address) has the evidence.")),
      section("targets", "Targets",
        found.targets.map(([address, name]) => link(address, name)),
        more(found.moreTargets),
        found.external.map((name) => link(null, name, "outside this object"))),
      section("assumptions", "Assumes",
        found.assumptions.map((name) => [h("span", { className: "gf-badge gf-amber" }, name), " "])),
      section("evidence", "Evidence",
        found.steps.map(([address, text, values]) => link(address, text, values)),
        more(found.moreSteps)),
    ];
  }

  function instruction(address, pending) {
    const { text, live } = facts.instructions.get(address);
    const counts = live && ["SGPRs", "VGPRs", "AGPRs"]
      .map((name, index) => (index < 2 || live[index]) && `${live[index]} ${name}`).filter(Boolean);
    return [
      h("h3", {}, h("span", { className: "gf-dim" }, `${hex(address)} `), text),
      counts && h("p", { className: "gf-dim" }, `Live before it: ${counts.join(", ")}`),
      facts.sites.has(address) && site(facts.sites.get(address)),
      pending && h("p", { className: "gf-dim" }, "Following definitions and uses…"),
      section("values", "Known values", (facts.values.get(address) ?? []).map((v) => link(null, v))),
      section("definitions", "Definitions that reach it", flows(facts.definitions.get(address) ?? [])),
      section("uses", "Uses of its result", flows(facts.uses.get(address) ?? [])),
    ];
  }

  function box(number) {
    const held = [...facts.instructions].filter(([, found]) => found.box === number);
    const all = held.map(([address, { text }]) => link(address, text));
    return section("listing", "In this box", all) ?? h("p", {}, "gfxflow cfg --around ADDRESS draws this part.");
  }

  function overview() {
    const peak = [...facts.instructions].filter(([, { live }]) => live)
      .reduce((best, next) => !best || vectors(next[1].live) > vectors(best[1].live) ? next : best, null);
    return [
      h("p", {}, "Click an instruction for its definitions and uses, or a call or return for its evidence."),
      h("p", { className: "gf-dim" }, "Drag to pan. Ctrl and the wheel zoom. The arrow keys step."),
      section("peak", "Most live vector registers", peak && link(peak[0], peak[1].text, `${vectors(peak[1].live)} live`)),
      section("sites", "Calls, returns and jumps", links([...facts.sites.values()], (found) =>
        link(found.address, found.kind, [verdictBadge(found.verdict), " ", destinations(found)]))),
    ];
  }

  function destinations({ targets, moreTargets, external }) {
    const [first, ...rest] = [...targets.map(([, name]) => name), ...external];
    return rest.length ? `${first} and ${rest.length + moreTargets} more` : first;
  }

  const vectors = (live) => live[1] + live[2];
  return { instruction, box, overview };
}
