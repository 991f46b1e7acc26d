// The search box. The host finds and ranks; `choose` gets an option and the text that found it.

function createSearch(host, choose) {
  const results = h("div", { className: "gf-results", hidden: true, role: "listbox" });
  const input = h("input", { type: "search", ...host.searchBox, spellcheck: false });
  let active = 0, searching = null;

  // One question at a time: what is typed meanwhile is asked next.
  async function search() {
    let query, found;
    while (query !== input.value) {
      query = input.value;
      found = await host.ask({ action: "search", query });
    }
    const options = (found.options ?? []).map((option) =>
      h("div", { role: "option", title: option.tip ?? "", onclick: () => pick(option) },
        h("span", {}, option.text), h("small", {}, option.detail)));
    fill(results, options, options.length ? more(found.more) : h("p", { className: "gf-dim" }, found.error ?? "Nothing matches."));
    results.hidden = !input.matches(":focus");
    step(-active);
  }

  function update() {
    searching ??= search().finally(() => { searching = null; });
    return searching;
  }

  function pick(option) {
    const list = { query: input.value, top: results.scrollTop };
    input.value = "";
    input.blur();
    choose(option, list);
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
    else if (event.key === "Enter") Promise.resolve(searching).then(() => results.querySelector("[aria-selected=true]")?.click());
    else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
  };

  async function reopen({ query, top }) {
    input.value = query;
    input.focus();
    await update();
    results.scrollTop = top;
  }

  return { element: h("div", { className: "gf-search" }, input, results), reopen };
}
