"""Bounds on input, far above real music: five hours of Liszt are 2.3 MB and 700,000 events."""

MAX_BYTES = 32 * 2**20
MAX_EVENTS = 4_000_000
MAX_CHUNKS = 65_535  # as many tracks as a header can announce
MAX_SET_UP_MESSAGES = 65_535  # resets and drum-part assignments; a real file has a handful
MAX_SECONDS = 12 * 3600

TOO_MANY_EVENTS = f"more than the limit of {MAX_EVENTS:,} events"
