// A knob: drag it, or use the arrow keys. A double click goes back to the saved value.
import { clamp, drag } from "shared";

const PIXELS = 180; // for the whole travel
const STEPS = { ArrowUp: 0.01, ArrowRight: 0.01, ArrowDown: -0.01, ArrowLeft: -0.01, PageUp: 0.1, PageDown: -0.1, Home: -1, End: 1 };
const point = (travel, radius) => {
  const angle = (travel - 0.5) * 1.5 * Math.PI;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)];
};

export default {
  props: ["label", "about", "text", "travel", "saved", "controller", "learning", "learnable", "step"],
  emits: ["turn", "restore", "learn"],
  data: () => ({ held: null }),
  computed: {
    shown() {
      return this.held ?? this.travel;
    },
  },
  methods: {
    point,
    arc: (to) => `M${point(0, 44)}A44 44 0 ${+(to > 2 / 3)} 1 ${point(to, 44)}`,
    grab(down) {
      if (this.learnable) return this.$emit("learn");
      let [travel, last] = [this.travel, down];
      // Step by step, so that Shift can come and go within a drag.
      const move = (event) => {
        const pixels = last.clientY - event.clientY + event.clientX - last.clientX;
        [travel, last] = [travel + pixels / PIXELS / (event.shiftKey ? 5 : 1), event];
        this.held = clamp(travel);
        this.$emit("turn", this.held);
      };
      drag(down, move, () => (this.held = null));
    },
    press(event) {
      const step = STEPS[event.key];
      if (!step) return;
      event.preventDefault();
      this.$emit("turn", clamp(this.travel + Math.sign(step) * Math.max(Math.abs(step), this.step)));
    },
  },
  template: `
    <div class="knob" :class="{learning, learnable}" role="slider" tabindex="0" :title="about"
         :aria-label="label" :aria-valuetext="text" :aria-valuenow="Math.round(100 * travel)"
         @pointerdown="grab" @keydown="press" @dblclick="$emit('restore')">
      <svg viewBox="-52 -52 104 96">
        <path class="track" :d="arc(1)"/>
        <path class="lit" :d="arc(shown)"/>
        <circle class="saved" :cx="point(saved, 50)[0]" :cy="point(saved, 50)[1]" r="2"/>
        <circle class="skirt" r="35"/>
        <g :transform="'rotate(' + (shown - 0.5) * 270 + ')'">
          <circle class="grip" r="32"/>
          <circle class="cap" r="27"/>
          <line class="pointer" y1="-13" y2="-33"/>
        </g>
      </svg>
      <span class="controller" v-if="learning || controller != null">{{ learning ? "move one" : "CC " + controller }}</span>
      <div class="name">{{ label }}</div>
      <div class="value">{{ text }}</div>
    </div>`,
};
