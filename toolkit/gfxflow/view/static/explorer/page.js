// The explorer as a saved page, which answers from what Python worked out beforehand.

const state = JSON.parse(document.getElementById("state").textContent);
const packed = new Blob([Uint8Array.from(atob(state.packed), (letter) => letter.charCodeAt(0))]);
const { views, homes, flows } = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).json();
const { instructions } = indexFacts(state._facts);
const listeners = {};
views[state._view.part] = state._view;
state._flows = flows;

const draws = (view, address) => view.svg.includes(` data-address="${address}"`);

const model = {
  get: (name) => state[name],
  set(name, value) {
    state[name] = value;
    if (name === "address" && value !== null && !draws(state._view, value)) {
      state._view = views[homes[instructions.get(value).number]];
    }
    listeners[`change:${name}`]();
  },
  on(event, listener) { listeners[event] = listener; },
  save_changes() {},
};

async function ask({ action, query, part, address }) {
  if (action === "search") {
    const found = instructions.get(Number(`0x${query.trim().replace(/^0x/i, "")}`));
    if (!found) return { error: "Type the address of an instruction of this function, in hexadecimal." };
    return { options: [{ text: `Go to ${hex(found.address)}`, detail: found.text, address: found.address }] };
  }
  if (!views[part]) return { error: "This page had no room for that picture. The listing has its instructions." };
  Object.assign(state, { _view: views[part], address });
  return {};
}

const searchBox = { placeholder: "Go to an address", ariaLabel: "Go to an address" };
mount(document.getElementById("explorer"), model, { alone: true, ask, searchBox });
