// Every page works without this script. It keeps the parts marked data-live up to date, for as
// long as one of them has data-every, in seconds, and says so if it cannot.
"use strict";

let pointerIsDown = false;
addEventListener("pointerdown", () => { pointerIsDown = true; });
for (const type of ["pointerup", "pointercancel", "blur", "pageshow"]) {
  addEventListener(type, () => { pointerIsDown = false; });
}

addEventListener("keydown", event => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, textarea")) {
    event.preventDefault();
    document.getElementById("find").focus();
  }
});

// A part is left alone while someone clicks or selects, and keeps the keyboard's place.
// replace returns the reason why the part stays out of date, if there is one.
function replace(part, fresh) {
  if (pointerIsDown || part.isEqualNode(fresh)) {
    return "";
  }
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(part, true)) {
    return "It waits while text is selected.";
  }
  const controls = root => [...root.querySelectorAll("a, button")];
  const target = control => control.getAttribute("href") ?? control.getAttribute("formaction") ?? control.form?.getAttribute("action");
  const focused = controls(part).find(control => control === document.activeElement);
  const alike = root => controls(root).filter(control => target(control) === target(focused));
  const place = focused && alike(part).indexOf(focused);
  const {scrollLeft, scrollTop} = part;
  part.replaceWith(fresh);
  fresh.scrollTo(scrollLeft, scrollTop);
  if (focused) {
    alike(fresh)[place]?.focus({preventScroll: true});
  }
  return "";
}

// After a form is sent its page stays as it is, so that a second click sends the same form.
let isLeaving = false;
addEventListener("submit", () => {
  isLeaving = true;
  setTimeout(() => { isLeaving = false; }, 5000);
});

let currentAt = new Date();

// showState takes the reason why the page is out of date, or nothing if it is current.
function showState(cause) {
  if (!cause) {
    currentAt = new Date();
  }
  const banner = document.getElementById("stale");
  banner.hidden = !cause;
  banner.textContent = cause ? `This page is from ${currentAt.toLocaleTimeString()}, and out of date. ${cause}` : "";
  document.body.classList.toggle("stale", Boolean(cause));
  document.getElementById("live")?.replaceChildren(cause ? "Out of date" : "Live");
}

// Where only the header is live, it has an address of its own.
async function refresh() {
  const isWholePage = document.querySelector("[data-every]:not([data-source])");
  let cause = "The server does not answer.";
  const patience = setInterval(() => showState(cause), 8000);
  try {
    const address = isWholePage ? location.href : document.querySelector("[data-source]").dataset.source;
    const response = await fetch(address, {signal: AbortSignal.timeout(90_000)});
    cause = "The server is waiting for Kafka.";
    const text = await response.text().catch(error => { cause = "The server has stopped answering."; throw error; });
    const page = new DOMParser().parseFromString(text, "text/html");
    cause = "";
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.querySelector(`[data-live="${part.dataset.live}"]`);
      if (fresh && !isLeaving) {
        cause = replace(part, fresh) || cause;
      } else if (!fresh && part.dataset.every) {
        cause = page.querySelector(".problem")?.textContent ?? `The server answered with the status ${response.status}.`;
      }
    }
  } catch {
    // The cause says how far it came.
  }
  clearInterval(patience);
  showState(cause);
}

// A page that is slow to make is asked for less often.
async function keepLive() {
  let took = 0;
  for (let parts; (parts = [...document.querySelectorAll("[data-every]")]).length > 0;) {
    const own = parts.filter(part => !part.dataset.source);
    const every = Math.min(...(own.length > 0 ? own : parts).map(part => part.dataset.every));
    await new Promise(resolve => { wake = resolve; setTimeout(resolve, Math.max(1000 * every, Math.min(3 * took, 15_000))); });
    const began = performance.now();
    if (!document.hidden) {
      await refresh();
    }
    took = performance.now() - began;
  }
}

// A page that comes back, by Back or from a hidden tab, shows what was true when it was left.
let wake = () => {};
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && document.querySelector("[data-every]")) {
    showState("It is being brought up to date.");
    wake();
  }
});

showState();
keepLive();
