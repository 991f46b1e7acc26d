// The whole function in address order. Only the lines on screen have elements.

const SPARE_LINES = 20;

// `on` has select(address), look(address) and isPictured(address).
function createListing(on) {
  const shown = h("div", { className: "gf-lines" });
  const sheet = h("div", { className: "gf-sheet" }, shown);
  const element = h("div", { className: "gf-listing", tabIndex: 0, ariaLabel: "Listing" }, sheet);
  let facts, shading, roles = new Map(), placedAt = 0, painted = "";

  function heading({ title, badge, hue }) {
    return h("div", { className: `gf-line gf-block gf-${hue}` }, h("b", {}, title), h("span", { className: "gf-note" }, badge));
  }

  function figure(number) {
    const [label, hue, strength] = shading.tints[shading.levels[number]] ?? ["", "grey", 0];
    const cell = h("span", { className: `gf-figure gf-${hue}` }, label);
    cell.style.setProperty("--strength", strength);
    return cell;
  }

  function live(number) {
    const [, vgprs, agprs] = facts.live[number] ?? [];
    return h("span", { className: "gf-live", title: "Live vector registers" }, vgprs === undefined ? "" : `${vgprs + agprs}`);
  }

  function instruction({ address, text, tone, note, hue, target, number, comment, symbol }) {
    const [mnemonic] = text.split(" ", 1), jumps = Number.isInteger(target);
    const line = h("div", { className: "gf-line" },
      shading && figure(number),
      live(number),
      h("span", { className: "gf-dim" }, address.toString(16)),
      h("span", { className: `gf-sign gf-${symbol?.[2] ?? "dim"}`, title: symbol?.[1] ?? "" }, symbol?.[0] ?? ""),
      h("span", { className: "gf-instruction" }, h("span", { className: `gf-${tone}` }, mnemonic), text.slice(mnemonic.length),
        comment && h("span", { className: "gf-dim" }, `  ; ${comment}`)),
      address === facts.peak && h("span", { className: "gf-note gf-red" }, " peak "),
      note && h("span", { className: `gf-note ${hue ? `gf-${hue}` : "gf-dim"} ${jumps ? "gf-jump" : ""}` }, note));
    line.dataset.address = address;
    if (roles.has(address)) line.dataset.role = roles.get(address);
    return line;
  }

  function paint(again = true) {
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_LINES);
    const last = first + Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * SPARE_LINES;
    if (!again && painted === `${first} ${last}`) return;
    painted = `${first} ${last}`;
    shown.style.top = `${first * ROW_HEIGHT}px`;
    fill(shown, facts.lines.slice(first, last).map((line) => {
      const made = line.text === undefined ? heading(line.block) : instruction(line);
      made.classList.toggle("gf-looped", line.block.loop !== null);
      made.classList.toggle("gf-beyond", !on.isPictured(line.block.address));
      return made;
    }));
  }

  function scrollTo(top) {
    element.scrollTop = top;
    placedAt = element.scrollTop;
    paint(false);
  }

  const topOf = (address) => facts.instructions.get(address).line * ROW_HEIGHT;

  function atCentre() {
    const middle = Math.floor((element.scrollTop + element.clientHeight / 2) / ROW_HEIGHT);
    const line = facts.lines[Math.min(middle, facts.lines.length - 1)];
    return line.address ?? line.block.address;
  }

  element.addEventListener("scroll", () => {
    paint(false);
    if (element.scrollTop === placedAt) return; // our own move, which the graph must not follow
    placedAt = element.scrollTop;
    on.look(atCentre());
  });

  element.addEventListener("click", ({ target }) => {
    const line = facts.instructions.get(Number(target.closest("[data-address]")?.dataset.address));
    if (line && getSelection().isCollapsed) on.select(target.matches(".gf-jump") ? line.target : line.address);
  });

  return {
    element,
    paint,
    scrollTo,
    atCentre,
    load(newFacts) {
      facts = newFacts;
      sheet.style.height = `${facts.lines.length * ROW_HEIGHT}px`;
    },
    mark(newRoles) { roles = newRoles; },
    shade(name) {
      shading = facts.shadings.find((each) => each.name === name);
      const width = shading?.tints.reduce((most, [label]) => Math.max(most, label.length), 0);
      element.style.setProperty("--figure", `${width ?? 0}ch`);
    },
    start: (address) => scrollTo(topOf(address) - ROW_HEIGHT),
    follow: (address) => scrollTo(topOf(address) - element.clientHeight / 2),
    reveal(address) {
      const top = topOf(address) - element.scrollTop;
      if (top < 0 || top > element.clientHeight - ROW_HEIGHT) scrollTo(topOf(address) - element.clientHeight / 3);
    },
  };
}
