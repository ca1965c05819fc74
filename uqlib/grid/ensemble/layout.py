"""What a recorded program and the compiled code that runs it agree on: the routines, and the first rows."""

from enum import IntEnum

from uqlib.grid.ensemble.assembler import FIRST_PINNED

HISTORY = 4  # accepted points behind each prediction, which is thus cubic
EVENT_STEP = 1e-4  # seconds: the step across a switching, as in ANDES

# The end of the step; 2 / its length; the share of a correction, or of a voltage, that is taken; the squares
# of the largest correction, and of the largest to a bus's voltage.
TIME, RATE, SHARE, SIZE, NETWORK_SIZE, WEIGHTS = range(FIRST_PINNED, FIRST_PINNED + 6)
OUTPUTS = WEIGHTS + HISTORY  # then the rotors' angles, the switches and the parameters


class Routine(IntEnum):
    CORRECT = 0  # one Newton iteration of a step
    PREDICT = 1
    FACTOR = 2
    OBSERVE = 3
    ACCEPT = 4
    BEGIN = 5
    REMEMBER = 6  # the algebraic variables before a fault
    RECALL = 7
    RESTART = 8  # each bus's voltage to a share of itself; a dead bus's goes to 1
    MARK = 9  # the iterate before a correction
    RETAKE = 10  # the correction since then, relaxed, and with voltages as phasors
    CORRECT_FLOW = 11
    FACTOR_FLOW = 12
    GUESS = 13
    INITIALISE = 14
    CONNECT = 15  # the reduced network, as the switches stand
    KEEP = 16  # and on: one for each place in the ring of accepted points
