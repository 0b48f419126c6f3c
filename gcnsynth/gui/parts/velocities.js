// A keyboard's curve, from the velocity that it sends to the piano's, with the latest strikes on it.
import { keyName } from "shared";

export default {
  props: ["curve", "strikes", "marks"],
  methods: { keyName },
  template: `
    <div class="velocities">
      <svg viewBox="-22 -6 156 150" role="img" aria-label="Velocity curve">
        <rect class="paper" width="127" height="127"/>
        <g v-for="(velocity, name) in marks">
          <line class="grid" x2="127" :y1="127 - velocity" :y2="127 - velocity"/>
          <text x="-3" :y="128.5 - velocity" text-anchor="end">{{ name }}</text>
        </g>
        <line class="before" y1="127" x2="127"/>
        <polyline class="lit" :points="curve.map((played, sent) => [sent, 127 - played]).join(' ')"/>
        <circle v-for="([key, sent, played], index) in strikes" class="strike" :cx="sent" :cy="127 - played" r="2.2" :opacity="(index + 1) / strikes.length"/>
        <text x="64" y="137" text-anchor="middle">what the keyboard sends</text>
      </svg>
      <div class="strikes" role="list" aria-label="Velocities">
        <div v-for="[key, sent, played] in strikes" role="listitem" :aria-label="keyName(key) + ' sent ' + sent + ', played ' + played">
          <b>{{ played }}</b><i :style="{height: played / 1.5 + '%'}"/><span>{{ keyName(key) }}</span>
        </div>
      </div>
    </div>`,
};
