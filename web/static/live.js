// Every page works without this script. It keeps the parts marked data-live up to date, for as
// long as one of them has data-every, in seconds.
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
function replace(part, fresh) {
  const selection = getSelection();
  if (pointerIsDown || (!selection.isCollapsed && selection.containsNode(part, true)) || part.isEqualNode(fresh)) {
    return;
  }
  const controls = root => [...root.querySelectorAll("a, button")];
  const target = control => control.getAttribute("href") ?? control.form.getAttribute("action");
  const focused = controls(part).find(control => control === document.activeElement);
  const alike = root => controls(root).filter(control => target(control) === target(focused));
  const place = focused && alike(part).indexOf(focused);
  part.replaceWith(fresh);
  if (focused) {
    alike(fresh)[place]?.focus({preventScroll: true});
  }
}

async function refresh() {
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.querySelector(`[data-live="${part.dataset.live}"]`);
    if (!fresh) {
      throw new Error(`status ${response.status}`);
    }
    replace(part, fresh);
  }
}

// A page that is slow to make is asked for less often.
async function keepLive() {
  let took = 0;
  for (let part; (part = document.querySelector("[data-every]"));) {
    await new Promise(resolve => setTimeout(resolve, Math.max(1000 * part.dataset.every, Math.min(3 * took, 60_000))));
    const began = performance.now();
    if (!document.hidden) {
      document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
    }
    took = performance.now() - began;
  }
}

keepLive();
