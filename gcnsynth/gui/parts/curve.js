// A setting along the keyboard, by velocity or by frequency. Its points are dragged, a click adds
// one, and a double click removes one. A point that has been moved is sent without its value.
import { KEYS, clamp, drag, keyName, within } from "shared";

const [WIDTH, HEIGHT] = [440, 110];
const MARKS = { key: [24, 36, 48, 60, 72, 84, 96, 108], velocity: [1, 32, 64, 96, 127], hertz: [30, 100, 300, 1000, 3000, 10000] };

export default {
  props: ["label", "about", "axis", "ends", "range", "points", "saved"],
  emits: ["shape"],
  data: () => ({ KEYS, MARKS, WIDTH, HEIGHT, held: null, chosen: null }),
  computed: {
    shown() {
      return this.held ?? this.points;
    },
    reading() {
      const point = this.points[this.chosen];
      return point ? `${this.name(point.at)}: ${point.value}` : "";
    },
  },
  methods: {
    name(at) {
      return this.axis === "key" ? keyName(at) : this.axis === "hertz" ? `${at} Hz` : at;
    },
    x(at) {
      const [low, high, place] = [...this.ends, at].map(this.axis === "hertz" ? Math.log : Number);
      return (WIDTH * (place - low)) / (high - low);
    },
    y: (point) => HEIGHT * (1 - point.travel),
    line(points) {
      return [[0, this.y(points[0])], ...points.map((each) => [this.x(each.at), this.y(each)]), [WIDTH, this.y(points.at(-1))]].join(" ");
    },
    pointAt(event) {
      const { x, y } = within(this.$refs.plot, event);
      const [[low, high], part] = [this.ends, clamp(x / WIDTH)];
      const at = this.axis === "hertz" ? low * (high / low) ** part : low + (high - low) * part;
      return { at: Math.round(at), travel: clamp(1 - y / HEIGHT), value: null };
    },
    carry(down, index, points = this.points) {
      this.chosen = index;
      const low = (points[index - 1]?.at ?? this.ends[0] - 1) + 1;
      const high = (points[index + 1]?.at ?? this.ends[1] + 1) - 1;
      const move = (event) => {
        const point = this.pointAt(event);
        this.held = points.with(index, { ...point, at: clamp(point.at, low, high) });
        this.$emit("shape", this.held);
      };
      drag(down, move, () => setTimeout(() => (this.held = null), 150));
    },
    add(event) {
      const point = this.pointAt(event);
      this.$emit("shape", [...this.points.filter((each) => each.at !== point.at), point]);
    },
    remove(index) {
      if (this.points.length > 1) this.$emit("shape", this.points.toSpliced(index, 1));
    },
  },
  template: `
    <div class="curve" role="group" :aria-label="label">
      <div class="name">{{ label }} <span class="value">{{ reading }}</span></div>
      <div class="hint">{{ about }}</div>
      <svg ref="plot" :viewBox="[-12, -10, WIDTH + 24, HEIGHT + 44].join(' ')">
        <rect class="paper" :width="WIDTH" :height="HEIGHT" @click="add"/>
        <g v-for="at in MARKS[axis]">
          <line class="grid" :x1="x(at)" :x2="x(at)" :y2="HEIGHT"/>
          <text :x="x(at)" :y="HEIGHT + (axis == 'key' ? 30 : 14)" text-anchor="middle">{{ name(at) }}</text>
        </g>
        <g v-if="axis == 'key'">
          <rect :y="HEIGHT + 3" :width="WIDTH" height="15" fill="#cfc8b8"/>
          <rect v-for="key in KEYS.filter((k) => k.black)" :x="x(key.number) - 2.2" :y="HEIGHT + 3" width="4.4" height="10" fill="#111"/>
        </g>
        <text x="4" y="11">{{ range[1] }}</text><text x="4" :y="HEIGHT - 4">{{ range[0] }}</text>
        <polyline class="before" :points="line(saved)"/>
        <polyline class="lit" :points="line(shown)"/>
        <circle v-for="(point, index) in shown" class="point" :cx="x(point.at)" :cy="y(point)" r="4.5"
                @pointerdown.prevent="carry($event, index)" @pointerenter="held || (chosen = index)" @dblclick="remove(index)"/>
      </svg>
    </div>`,
};
