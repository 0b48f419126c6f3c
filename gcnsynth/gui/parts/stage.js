// The piano from above, in metres, with the player at the bottom. The lid and microphones are dragged.
import { KEYS, clamp, drag, within } from "shared";

const MARGIN = 0.45;
const FARTHEST = 30;

export default {
  props: ["piano", "lid", "microphones", "chosen"],
  emits: ["place", "tilt", "choose"],
  data: () => ({ KEYS, frozen: null, held: null }),
  computed: {
    mics() {
      return this.microphones.map((each, index) => (index === this.held?.index ? { ...each, ...this.held } : each));
    },
    // The view takes in every microphone, but holds still while one is dragged.
    view() {
      if (this.frozen) return this.frozen;
      const xs = [-0.1, 2.1, ...this.mics.map((each) => each.x)];
      const ys = [-0.05, this.piano.length - 0.25, ...this.mics.map((each) => each.y)];
      const [left, top] = [Math.min(...xs) - MARGIN, -Math.max(...ys) - MARGIN];
      return [left, top, Math.max(...xs) + MARGIN - left, -Math.min(...ys) + MARGIN - top];
    },
    size() {
      return Math.max(this.view[2] * 0.7, this.view[3]) / 2.3;
    },
    outline() {
      const { width: w, length: l, treble: t } = this.piano;
      const waist = (t + l) / 2 - 0.12;
      return `M0 .2V${l - 0.32}C0 ${l + 0.1} ${0.58 * w} ${l + 0.1} ${0.58 * w} ${l - 0.42}` +
        `C${0.58 * w} ${waist} ${0.66 * w} ${t + 0.14} ${0.87 * w} ${t + 0.05}Q${w} ${t} ${w} ${t - 0.18}V.2Z`;
    },
    covered() {
      return Math.cos((this.lid * Math.PI) / 180);
    },
  },
  methods: {
    aim(mic) {
      const [x, y] = this.piano.middle;
      return (Math.atan2(x - mic.x, y - mic.y) * 180) / Math.PI + mic.turn_deg;
    },
    pattern({ pattern }) {
      return Array.from({ length: 48 }, (_, step) => {
        const angle = (step * Math.PI) / 24;
        const radius = 0.24 * Math.abs(1 - pattern + pattern * Math.cos(angle));
        return [radius * Math.sin(angle), -radius * Math.cos(angle)];
      }).join(" ");
    },
    carry(down, index) {
      const [from, mic] = [within(this.$refs.floor, down), this.microphones[index]];
      const metres = (value) => Math.round(100 * clamp(value, -FARTHEST, FARTHEST)) / 100;
      this.frozen = this.view;
      this.$emit("choose", index);
      const move = (event) => {
        const to = within(this.$refs.floor, event);
        this.held = { index, x: metres(mic.x + to.x - from.x), y: metres(mic.y + to.y - from.y) };
        this.$emit("place", index, this.held.x, this.held.y);
      };
      drag(down, move, () => setTimeout(() => (this.frozen = this.held = null), 150));
    },
    raise(down) {
      drag(down, (event) => {
        const covered = clamp(within(this.$refs.floor, event).x / this.piano.width);
        this.$emit("tilt", Math.round((Math.acos(covered) * 180) / Math.PI));
      });
    },
  },
  template: `
    <svg class="stage" :viewBox="view.join(' ')" role="group" aria-label="The piano from above">
      <defs>
        <pattern id="metre" width="1" height="1" patternUnits="userSpaceOnUse"><path class="grid" d="M0 1V0H1"/></pattern>
        <linearGradient id="spruce"><stop stop-color="#b98c4e"/><stop offset="1" stop-color="#dcb677"/></linearGradient>
        <linearGradient id="lacquer"><stop stop-color="#000" stop-opacity=".8"/><stop offset="1" stop-color="#3a3a42" stop-opacity=".25"/></linearGradient>
        <clipPath id="inside"><path :d="outline"/></clipPath>
      </defs>
      <g ref="floor" transform="scale(1 -1)">
        <rect x="-60" y="-60" width="120" height="120" fill="url(#metre)"/>
        <rect class="bench" :x="piano.width / 2 - 0.36" y="-0.47" width="0.72" height="0.3" rx="0.05"/>
        <path class="rim" :d="outline"/>
        <g clip-path="url(#inside)">
          <path :d="outline" fill="url(#spruce)"/>
          <path class="frame" :d="outline"/>
          <rect class="plate" y="0.2" :width="piano.width" height="0.15"/>
          <polyline v-for="bridge in piano.bridges" class="bridge" :points="bridge.map((end) => end.slice(1)).join(' ')"/>
          <g v-for="(bridge, bass) in piano.bridges" :class="bass ? 'wound' : 'plain'">
            <line v-for="[key, x, y] in bridge" :x1="0.11 + (key - 21) / 87 * (piano.width - 0.22)" y1="0.27" :x2="x" :y2="y"/>
          </g>
        </g>
        <rect class="case" x="-0.03" y="-0.03" :width="piano.width + 0.06" height="0.25" rx="0.025"/>
        <g :transform="'translate(.08 0) scale(' + (piano.width - 0.16) + ' 1)'">
          <rect v-for="key in KEYS.filter((k) => !k.black)" :x="key.left" :width="key.width * 0.9" height="0.15" fill="#f1ead9"/>
          <rect v-for="key in KEYS.filter((k) => k.black)" :x="key.left" :width="key.width" y="0.055" height="0.095" fill="#111"/>
        </g>
        <path v-if="lid < 90" class="lid" :d="outline" fill="url(#lacquer)" :transform="'scale(' + covered + ' 1)'"/>
      </g>
      <g class="handle" aria-label="Lid handle" :transform="'translate(' + covered * piano.width + ' -.48) scale(' + size / 100 + ')'" @pointerdown.prevent="raise">
        <rect x="-19" y="-8.5" width="38" height="17" rx="8.5"/><text y="3">‹ lid ›</text>
      </g>
      <g v-for="(mic, index) in mics" class="handle mic" :class="{chosen: index == chosen}" :aria-label="'Microphone ' + (index + 1)"
         :transform="'translate(' + mic.x + ' ' + -mic.y + ') scale(' + size / 100 + ')'" @pointerdown.prevent="carry($event, index)">
        <polygon :points="pattern(mic)" :transform="'rotate(' + aim(mic) + ') scale(80)'"/>
        <circle r="9.5"/><text y="3.2">{{ index + 1 }}</text>
      </g>
    </svg>`,
};
