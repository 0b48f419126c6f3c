// What the parts share: following a pointer, and the places of the 88 keys.

export const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

// Calls `move` with each of a pointer's events until it is lifted, and then `end`.
export function drag(event, move, end = () => {}) {
  const stop = new AbortController();
  const own = (act) => (each) => each.pointerId === event.pointerId && act(each);
  const options = { signal: stop.signal };
  addEventListener("pointermove", own(move), options);
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, own(() => (stop.abort(), end())), options);
  }
}

// Where an event is in an SVG element's own coordinates.
export function within(element, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(element.getScreenCTM().inverse());
}

// Each key's left edge and width, as parts of the keyboard's.
export const KEYS = [];
const BLACK_SHIFTS = { 1: -0.08, 3: 0.08, 6: -0.11, 8: 0, 10: 0.11 };
for (let number = 21, whites = 0; number <= 108; number++) {
  const black = number % 12 in BLACK_SHIFTS;
  const left = black ? whites - 0.3 + BLACK_SHIFTS[number % 12] : whites++;
  KEYS.push({ number, black, left: left / 52, width: (black ? 0.6 : 1) / 52 });
}

const NAMES = ["C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B"];
export const keyName = (number) => NAMES[number % 12] + (Math.floor(number / 12) - 1);
