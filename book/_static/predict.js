// Covers what follows each Predict question until the reader chooses or skips.
// tools/site/site_edition.py writes the markup.
(() => {
  const SWITCH = "gauge-book:uncover-everything";
  const PASSED = `gauge-book:passed:${location.pathname}`;
  const CONTROLS = `
    <button type="button">Skip</button>
    <label><input type="checkbox" role="switch"> Uncover everything, on every page</label>`;

  // A browser may refuse storage. The page then works as usual, and forgets.
  const recall = (store, key) => {
    try { return JSON.parse(window[store].getItem(key)); } catch { return null; }
  };
  const remember = (store, key, value) => {
    try { window[store].setItem(key, JSON.stringify(value)); } catch {}
  };

  let questions = [];
  let everything = false;
  // How many of this page's questions lie behind the reader, for as long as the tab is open.
  let passed = recall("sessionStorage", PASSED) ?? 0;

  function draw() {
    questions.forEach((question, index) => {
      const covered = !everything && index >= passed;
      question.classList.toggle("waiting", covered);
      question.querySelector("input").checked = everything;
      question.querySelector("button").disabled = !covered;
      for (const part of document.querySelectorAll(`.after-predict-${index + 1}`)) {
        // "until-found" lets the browser's own Find reach the text.
        part.hidden = covered && "until-found";
      }
    });
  }

  function pass(count) {
    passed = Math.max(passed, count);
    remember("sessionStorage", PASSED, passed);
    draw();
  }

  function uncoverDownTo(element) {
    pass(questions.filter((_, index) => element.closest(`.after-predict-${index + 1}`)).length);
  }

  function follow(hash) {
    const target = document.getElementById(decodeURIComponent(hash.slice(1)));
    if (!target?.closest(".after-predict[hidden]")) return;
    uncoverDownTo(target);
    target.scrollIntoView({ behavior: "instant" });
  }

  function readSwitch() {
    everything = recall("localStorage", SWITCH) === true;
    draw();
  }

  function equip(question, index) {
    const controls = Object.assign(document.createElement("div"), { className: "predict-controls" });
    controls.innerHTML = CONTROLS;
    question.append(controls);
    question.querySelectorAll("summary").forEach((choice, number) => {
      // A choice that is only a formula would have no name to be called by.
      choice.insertAdjacentHTML("afterbegin", `<span class="visually-hidden">${number + 1}.</span>`);
      choice.addEventListener("click", () => pass(index + 1));
    });
    controls.querySelector("button").addEventListener("click", () => {
      pass(index + 1);
      // The button is now disabled, so the keyboard carries on from the uncovered text.
      const next = document.querySelector(`.after-predict-${index + 1}`);
      next.tabIndex = -1;
      next.focus({ preventScroll: true });
    });
    controls.querySelector("input").addEventListener("change", ({ target }) => {
      everything = target.checked;
      remember("localStorage", SWITCH, everything);
      if (!everything) passed = index;
      pass(passed);
    });
  }

  // Nothing may show through while the page loads.
  document.documentElement.classList.add("predict-loading");
  document.addEventListener("DOMContentLoaded", () => {
    document.documentElement.classList.remove("predict-loading");
    questions = [...document.querySelectorAll(".admonition.predict")];
    if (!questions.length) return;
    questions.forEach(equip);
    readSwitch();

    addEventListener("hashchange", () => follow(location.hash));
    addEventListener("storage", readSwitch);
    addEventListener("pageshow", ({ persisted }) => persisted && readSwitch());
    document.addEventListener("beforematch", ({ target }) => uncoverDownTo(target), true);
    document.addEventListener("click", ({ target }) => {
      const link = target.closest("a[href]");
      if (link?.pathname === location.pathname) follow(link.hash);
    }, true);
    follow(location.hash);
  });
})();
