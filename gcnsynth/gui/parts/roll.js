// Notes that fall onto the keys below, and a strip of the whole piece: click it to seek, and drag
// across it to loop.
import { KEYS, clamp, drag } from "shared";

const AHEAD_S = 5;
const HAND_COLOURS = ["#6fb3c8", "#e0b565"];

function paper(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return [pen, width, height];
}

export default {
  props: ["bars", "length"], // the bars are JSON text, which Vue need not watch note by note
  emits: ["seek", "loop"],
  data: () => ({ transport: { place: 0, loop: null, muted: [] }, marking: null }),
  computed: {
    notes() {
      return JSON.parse(this.bars);
    },
    loop() {
      return this.marking ?? this.transport.loop;
    },
  },
  watch: { bars: "redraw", transport: "fall" },
  mounted() {
    this.observer = new ResizeObserver(this.redraw);
    this.observer.observe(this.$refs.fall);
    addEventListener("transport", this.follow);
  },
  unmounted() {
    this.observer.disconnect();
    removeEventListener("transport", this.follow);
  },
  methods: {
    follow({ detail }) {
      if (JSON.stringify(detail) !== JSON.stringify(this.transport)) this.transport = detail;
    },
    percent(seconds) {
      return `${(100 * seconds) / (this.length || 1)}%`;
    },
    redraw() {
      const [pen, width, height] = paper(this.$refs.strip);
      for (const [start, end, key, , hand] of this.notes) {
        pen.fillStyle = HAND_COLOURS[hand];
        pen.fillRect((width * start) / this.length, (height * (108 - key)) / 88, Math.max(1, (width * (end - start)) / this.length), 1.5);
      }
      this.fall();
    },
    fall() {
      const [pen, width, height] = paper(this.$refs.fall);
      const { place, muted } = this.transport;
      const y = (seconds) => height * (1 - (seconds - place) / AHEAD_S);
      pen.fillStyle = "#ffffff0d";
      for (const key of KEYS) if (key.number % 12 === 0 || key.number % 12 === 5) pen.fillRect(width * key.left, 0, 1, height);
      for (const [start, end, number, velocity, hand] of this.notes) {
        if (start > place + AHEAD_S) break;
        if (end < place) continue;
        const key = KEYS[number - 21];
        pen.beginPath();
        pen.roundRect(width * key.left + 1.5, y(end) + 1, width * key.width - 3, Math.max(3, y(start) - y(end) - 1), 3);
        pen.fillStyle = pen.strokeStyle = HAND_COLOURS[hand];
        pen.globalAlpha = 0.55 + velocity / 280;
        muted.includes(hand) ? pen.stroke() : pen.fill();
      }
    },
    mark(down) {
      const box = this.$refs.strip.getBoundingClientRect();
      const seconds = (event) => this.length * clamp((event.clientX - box.left) / box.width);
      const move = (event) => {
        if (this.marking || Math.abs(event.clientX - down.clientX) > 6) this.marking = [seconds(down), seconds(event)].sort((a, b) => a - b);
      };
      drag(down, move, () => {
        this.marking ? this.$emit("loop", ...this.marking) : this.$emit("seek", seconds(down));
        this.marking = null;
      });
    },
  },
  template: `
    <div class="roll">
      <div class="strip" aria-label="Timeline" title="Click to seek, and drag to loop" @pointerdown.prevent="mark">
        <canvas ref="strip"/>
        <div v-if="loop" class="passage" :style="{left: percent(loop[0]), width: percent(loop[1] - loop[0])}"/>
        <div class="cursor" :style="{left: percent(transport.place)}"/>
      </div>
      <div class="fall"><canvas ref="fall" role="img" aria-label="Piano roll"/></div>
    </div>`,
};
