// Makes each your-turn cell an editor with Run, Stop and Reset. tools/site/site_edition.py writes the markup.
// This is not a module, since a page opened as a file could not load one to say what is wrong.
(() => {
  const MANIFEST = new URL("../runtime/manifest.json", document.currentScript.src);
  const MODIFIER = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";
  const PANEL = `
    <div class="editor highlight"></div>
    <div class="controls">
      <button type="button" class="run">Run</button>
      <button type="button" class="reset">Reset</button>
      <button type="button" class="stop" hidden>Stop</button>
      <span class="keys">${MODIFIER}+Enter runs. ${MODIFIER}+] and ${MODIFIER}+[ indent. Tab leaves.</span>
    </div>
    <p class="notice" role="status"></p>
    <p class="status" role="status"></p>
    <progress aria-label="Loading Python" hidden></progress>
    <div class="verdicts" aria-live="polite"></div>
    <button type="button" class="go-to" hidden></button>
    <div class="printed" role="group" aria-label="What your code printed" tabindex="0"></div>`;
  const SAY = {
    file: "This page was opened as a file, so it cannot run Python. In the book's folder, run " +
      "“make serve”, and open the address that it prints.",
    unbuilt: "This copy of the site was built without Python. Use the chapter's notebook, or run " +
      "“make book” again with npm and a connection.",
    noEditor: "The editor could not be loaded. Reload the page, or use the chapter's notebook.",
    outdated: "The exercise has changed since you wrote this draft. Reset gives the new starting code.",
    refused: "This browser will not keep your draft. Copy it before you leave the page.",
    slow: "Still running. If it is in an endless loop, press Stop.",
    noPython: "Python could not be loaded. Check your connection and press Run again. An old browser " +
      "may be the cause, and the chapter's notebook has the same exercise.",
    crashed: "Python crashed, perhaps for lack of memory. Run starts it afresh.",
  };
  const SLOW_AFTER_MS = 4000;

  class Cell {
    running = false;
    following = false;
    beforeReset = null;

    constructor(root, number) {
      this.number = number;
      this.still = root.querySelector("pre");
      this.panel = root.querySelector(".your-turn-panel");
      ({ stub: this.stub, checks: this.checks } = this.panel.dataset);
      if (location.protocol === "file:") {
        this.giveUp(SAY.file);
        return;
      }
      this.panel.innerHTML = PANEL;
      this.part("keys").id = `your-turn-keys-${number}`;
      this.part("run").onclick = () => this.run();
      this.part("reset").onclick = () => this.reset();
      this.part("stop").onclick = () => this.python.stop();
      new IntersectionObserver(seen => seen.some(each => each.isIntersecting) && this.open()).observe(root);
    }

    part(name) {
      return this.panel.querySelector(`.${name}`);
    }

    // A screen reader repeats a live region whenever it is written to.
    say(name, text) {
      if (this.part(name).textContent !== text) this.part(name).textContent = text;
    }

    giveUp(reason) {
      this.panel.innerHTML = `<p class="notice" role="status"></p>`;
      this.say("notice", reason);
    }

    // Resolves to whether there is an editor, which is fetched when the cell first comes into sight.
    open() {
      return (this.opened ??= this.load().catch(error => {
        console.error(error);
        this.giveUp(SAY.noEditor);
      }));
    }

    async load() {
      const response = await fetch(MANIFEST, { cache: "no-cache" });
      if (response.status === 404) return this.giveUp(SAY.unbuilt);
      const [manifest, { Editor }, { Draft }, { Python }] = await Promise.all([
        response.json(), import("./editor.js"), import("./draft.js"), import("./python.js"),
      ]);
      this.megabytes = Math.round(manifest.bytes / 1e6);
      this.python = new Python(manifest);
      this.draft = new Draft(this.number, this.stub);
      this.editor = new Editor({
        parent: this.part("editor"),
        code: this.draft.read(),
        attributes: { "aria-label": "Your Python code", "aria-describedby": this.part("keys").id },
        onEdit: () => this.edited(),
        onRun: () => this.run(),
      });
      this.draft.whenChangedElsewhere(() => this.follow());
      this.panel.classList.add("open");
      this.draw();
      return true;
    }

    // Another tab's draft is not written back, since that tab may already have a newer one.
    follow() {
      this.following = true;
      this.editor.code = this.draft.read();
      this.following = false;
    }

    edited() {
      this.beforeReset = null;
      if (!this.following) this.draft.write(this.editor.code);
      this.draw();
    }

    draw() {
      this.still.textContent = this.editor.code; // which is what a printed page shows
      this.say("notice", this.draft.refused ? SAY.refused : this.draft.outdated ? SAY.outdated : "");
      this.say("reset", this.beforeReset === null ? "Reset" : "Undo reset");
      if (!this.running && document.activeElement === this.part("stop")) this.part("run").focus();
      this.part("stop").hidden = !this.running;
      // Not `disabled`, which would drop the keyboard's place.
      for (const name of ["run", "reset"]) this.part(name).setAttribute("aria-disabled", this.running);
    }

    clear() {
      for (const name of ["status", "verdicts", "printed"]) this.part(name).replaceChildren();
      this.part("go-to").hidden = true;
      this.editor.mark(null);
    }

    // A phone has no key for undo, so the button takes its own work back.
    async reset() {
      if (!(await this.open()) || this.running) return;
      const written = this.editor.code;
      this.editor.code = this.beforeReset ?? this.stub;
      this.beforeReset = written === this.stub ? null : written;
      this.clear();
      this.draw();
    }

    async run() {
      if (!(await this.open()) || this.running) return;
      const { code } = this.editor;
      const bar = this.panel.querySelector("progress");
      let slow = null;
      this.running = true;
      this.clear();
      this.draw();
      if (!this.python.started) {
        this.say("status", `Loading Python and NumPy (${this.megabytes} MB the first time)…`);
        Object.assign(bar, { hidden: false, value: 0 });
      }
      const { outcome, failure } = await this.python.run(code, this.checks, ({ progress, running, printed }) => {
        if (progress) bar.value = progress;
        if (progress > 0.99) this.say("status", "Starting Python…");
        if (printed) this.part("printed").append(printed);
        if (running) {
          bar.hidden = true;
          this.say("status", "Running…");
          slow = setTimeout(() => this.say("status", SAY.slow), SLOW_AFTER_MS);
        }
      });
      clearTimeout(slow);
      bar.hidden = true;
      this.running = false;
      if (outcome) this.report(outcome, code);
      else if (failure === undefined) this.say("status", "Stopped.");
      else this.say("status", `${slow === null ? SAY.noPython : SAY.crashed} (${failure.slice(0, 200)})`);
      this.draw();
    }

    report({ report, error, line, advice }, code) {
      // A verdict starts with its word, and may run on over several lines.
      const verdicts = report.split(/^(?=(?:passed|FAILED|waiting) )/m).filter(Boolean);
      const count = word => verdicts.filter(text => text.startsWith(word)).length;
      const add = (className, text) => this.part("verdicts").append(
        Object.assign(document.createElement("p"), { className, textContent: text.trim() }),
      );
      for (const text of verdicts) add(text.split(" ")[0].toLowerCase(), text.replace(/^ +/gm, ""));
      if (error) add("failed", error);
      if (advice) add("advice", advice);

      const solved = !error && count("passed") === verdicts.length;
      if (error) this.say("status", "Your code stopped with an error.");
      else if (count("waiting") === verdicts.length) this.say("status", "Not answered yet.");
      else this.say("status", `${count("passed")} of ${verdicts.length} checks passed.`);

      if (code !== this.editor.code) return; // edited while it ran
      if (solved) this.draft.write(code, { current: true });
      if (line) {
        this.editor.mark(line);
        const onclick = () => this.editor.goTo(line);
        Object.assign(this.part("go-to"), { hidden: false, textContent: `Go to line ${line}`, onclick });
      }
    }
  }

  document.querySelectorAll(".your-turn-cell").forEach((root, index) => new Cell(root, index + 1));
})();
