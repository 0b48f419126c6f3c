// The keys, the pedals and the meters. It also asks the server for each frame, one at a time, so
// that nothing piles up for a slow browser. The asking tells the server that this page is alive.
import { KEYS, clamp, drag, keyName } from "shared";

const FRAME_MS = 50;
const RETRY_MS = 1000;
const PEDALS = [[67, "Soft"], [66, "Sostenuto"], [64, "Sustain"]];
// By their place on the computer's keyboard, whatever its language.
const ROW = "KeyA KeyW KeyS KeyE KeyD KeyF KeyT KeyG KeyY KeyH KeyU KeyJ KeyK KeyO KeyL KeyP Semicolon".split(" ");
const TYPED_VELOCITY = 80;

export default {
  emits: ["frame", "play", "undo", "redo"],
  data: () => ({ KEYS, PEDALS, state: { keys: [], accompanied: [], pedals: {}, level: 0, load: 0 }, lowest: 60 }),
  mounted() {
    this.held = new Map(); // for each finger or computer key, the message that lets it go
    this.stop = new AbortController();
    const options = { signal: this.stop.signal };
    addEventListener("keydown", this.typed, { ...options, capture: true }); // before a list that has the focus
    addEventListener("keyup", (event) => this.lift(event.code), options);
    for (const name of ["blur", "pagehide"]) addEventListener(name, this.liftAll, options);
    this.ask();
  },
  unmounted() {
    this.stop.abort();
    clearTimeout(this.timer);
  },
  methods: {
    keyName,
    ask() {
      this.$emit("frame");
      this.timer = setTimeout(this.ask, RETRY_MS);
    },
    show(state) {
      if (JSON.stringify(state) !== JSON.stringify(this.state)) this.state = state;
      dispatchEvent(new CustomEvent("transport", { detail: state.transport }));
      clearTimeout(this.timer);
      this.timer = setTimeout(this.ask, FRAME_MS);
    },
    hold(holder, status, number, value) {
      this.lift(holder);
      this.held.set(holder, [status, number, 0]);
      this.$emit("play", status, number, value);
    },
    lift(holder) {
      if (this.held.has(holder)) this.$emit("play", ...this.held.get(holder));
      this.held.delete(holder);
    },
    liftAll() {
      [...this.held.keys()].forEach(this.lift);
    },
    // The nearer to its front a key is touched, the harder it is struck.
    touch(down) {
      const slide = (event) => {
        const key = document.elementFromPoint(event.clientX, event.clientY)?.closest("[data-key]");
        if (!key) return this.lift(down.pointerId);
        const box = key.getBoundingClientRect();
        const velocity = Math.round(20 + 100 * clamp((event.clientY - box.top) / box.height));
        if (this.held.get(down.pointerId)?.[1] !== +key.dataset.key) this.hold(down.pointerId, 0x90, +key.dataset.key, velocity);
      };
      if (down.button) return;
      document.activeElement?.blur();
      slide(down);
      drag(down, slide, () => this.lift(down.pointerId));
    },
    // One mouse cannot hold a pedal and play, so a pedal stays down until it is clicked again.
    latch(number) {
      const holder = `pedal ${number}`;
      this.held.has(holder) && this.state.pedals[number] ? this.lift(holder) : this.hold(holder, 0xb0, number, 127);
    },
    typed(event) {
      const writing = document.querySelector(".q-menu, .q-dialog");
      const command = event.ctrlKey || event.metaKey;
      if (!writing && command && event.key.toLowerCase() === "z") this.$emit(event.shiftKey ? "redo" : "undo");
      if (writing || command || event.altKey) return;
      const step = ROW.indexOf(event.code);
      const octave = { KeyZ: -12, KeyX: 12 }[event.code];
      if (step < 0 && !octave && event.code !== "Space") return;
      event.preventDefault();
      event.stopPropagation();
      if (event.repeat) return;
      if (octave) this.lowest = clamp(this.lowest + octave, 24, 96);
      else if (step >= 0) this.hold(event.code, 0x90, this.lowest + step, TYPED_VELOCITY);
      else {
        document.activeElement?.blur(); // or the space bar would also press a button
        this.hold(event.code, 0xb0, 64, 127);
      }
    },
  },
  template: `
    <div class="keybed">
      <div class="fallboard">
        <div class="meters">
          <span>Level</span>
          <div class="meter level" role="meter" aria-label="Level" :aria-valuenow="state.level"><i :style="{left: state.level + '%'}"/></div>
          <span>Load</span>
          <div class="meter" role="meter" aria-label="Load" :aria-valuenow="state.load"><i :style="{left: state.load + '%'}"/></div>
        </div>
        <div class="maker">gcnsynth</div>
        <div class="pedals">
          <button v-for="[number, name] in PEDALS" class="pedal" :aria-pressed="state.pedals[number] > 0"
                  :style="{'--depth': (state.pedals[number] ?? 0) / 127}" @click="latch(number)"><i/>{{ name }}</button>
        </div>
      </div>
      <div class="keys" @pointerdown.prevent="touch" @contextmenu.prevent>
        <div v-for="key in KEYS" :data-key="key.number" class="key"
             :class="{black: key.black, down: state.keys.includes(key.number), accompanied: state.accompanied.includes(key.number)}"
             :style="{left: 100 * key.left + '%', width: 100 * key.width + '%'}">
          <b v-if="key.number % 12 == 0" :class="{home: key.number == lowest}">{{ keyName(key.number) }}</b>
        </div>
      </div>
    </div>`,
};
