"""Every limit on what a peer may send or hold. docs/reliability.md states them for users."""

KIB = 1024
MIB = 1024 * KIB

FRAME_BYTES = MIB
PIECE_BYTES = 256 * KIB
WINDOW_BYTES = MIB
MESSAGE_BYTES = 16 * MIB
NESTING = 64
ENTRY_CHARS = 8000
SELECTOR_CHARS = 4096
COMMAND_CHARS = 500_000
OUTPUT_CHARS = 100_000
ANSWER_CHARS = 4000
MOST_CHARS = 1_000_000  # What a user can raise those two to.
ARMED_TEXT_CHARS = 2000  # Of a location, a condition or a message.
LOG_LINE_CHARS = 1000

QUOTA_BYTES = 200 * MIB  # The default for all that a job writes automatically.

STREAMS_PER_LINK = 4096
PAUSES_PER_PROCESS = 1024
ENTRIES_PER_UPLINK = 200_000
SKIPS_PER_LINK = 200
ARMED_ITEMS = 32
ARMED_SECONDS = 7 * 86400
LOG_LINES_PER_SECOND = 100  # Of one logpoint in one process.
JOB_LOG_LINES_PER_SECOND = 5000  # Of one logpoint in all its processes. But each may send one a second.
OBSERVERS = 16
JOBS_IN_A_WELCOME = 500
LINKS = 50_000
UNSENT_BYTES = 64 * MIB
UNAUTHENTICATED = 1024
HANDSHAKE_SECONDS = 10.0
RANK = 10_000_000
