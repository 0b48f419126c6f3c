// The piano as a persistent GCN kernel. It computes what ../piano.cl does, from the same tables.
// `gcnsynth gcn build` assembles it, and generates layout.inc from gcnsynth/layout.py.
//
// Entry contract
//   Launch     Cooperative, so that all groups are resident and GWS resource 0 is set up for
//              `waves` arrivals. Any number of groups will do; each is one wave of 64 threads.
//   Arguments  The address of the arena, in device memory; that of the mailbox, in coherent host
//              memory; a LAUNCH record (gcnsynth/backends/gcn/contract.py).
//   Arena      Its header's `segment` is at most SEGMENT. Only tables are read by scalar loads.
//              Only resonant banks have resamplers.
//   Registers  s[0:1] points to the arguments, s2 is the group and v0 the lane. EXEC is full.
//   Exit       All waves leave after the same barrier, between jobs, with all state in the arena.
//
// Control flow is uniform. Every routine takes and leaves EXEC full, and may overwrite VCC, SCC,
// s_temp and v_temp.

.include "layout.inc"
.include "isa.inc"
.include "registers.inc"
.include "lanes.inc"

.text
.globl piano
.protected piano
.type piano, @function
.p2align 8
piano:
.include "resident.inc"
.include "round.inc"
.include "mix.inc"
.include "control.inc"
.include "bank.inc"
.include "sleep.inc"
.include "hammer.inc"
.include "resonators.inc"
.include "resample.inc"
.include "delay.inc"
.include "room.inc"
.include "gather.inc"
.size piano, . - piano

.include "descriptor.inc"
