// The explorer in a notebook, where a kernel answers.

const PATIENCE = 15_000; // milliseconds
const GONE = "The kernel has restarted or stopped. Run this cell again to open other functions and folds.";
const SILENT = "The kernel has not answered yet. It is busy, or has stopped.";

function render({ model, el }) {
  const waiting = new Map();
  const functions = model.get("_function_count");
  let timer, gone = false;

  function giveUp() {
    gone = true;
    clearTimeout(timer);
    for (const resolve of waiting.values()) resolve({ error: GONE });
    waiting.clear();
    host.onTrouble(GONE);
  }

  function watch() {
    clearTimeout(timer);
    if (waiting.size) timer = setTimeout(() => host.onTrouble(SILENT), PATIENCE);
  }

  const host = {
    searchBox: {
      placeholder: `Search ${functions.toLocaleString("en")} function${functions === 1 ? "" : "s"}`,
      title: "Words of a name, a symbol, or an address",
      ariaLabel: "Search the functions",
    },
    ask: (request) => new Promise((resolve) => {
      const id = Math.random(); // a widget may be on display twice, and both hear every answer
      waiting.set(id, resolve);
      if (gone) return giveUp();
      try {
        model.send({ ...request, id });
        watch();
      } catch {
        giveUp();
      }
    }),
  };

  const unmount = mount(el, model, host);
  model.on("change:_answer", () => {
    const answer = model.get("_answer");
    waiting.get(answer.id)?.(answer);
    waiting.delete(answer.id);
    watch();
    host.onTrouble("");
  });

  // JupyterLab tells of a restart at once. Elsewhere it shows when a request fails or goes unanswered.
  const status = model.widget_manager?.kernel?.statusChanged;
  const onStatus = (_, now) => ["restarting", "autorestarting", "dead"].includes(now) && giveUp();
  status?.connect?.(onStatus);
  return () => {
    status?.disconnect?.(onStatus);
    clearTimeout(timer);
    unmount();
  };
}

export default { render };
