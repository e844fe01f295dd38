/* Made by tests/offsets/v8.sh. */
{.major = 11, .minor = 3, .builtin_entries = 72, .exit_fp = 384, .entry_sp = 416,
 .fast_call_fp = 232, .fast_call_pc = 240, .entry_saves_fast_call = false},
{.major = 12, .minor = 4, .builtin_entries = 80, .exit_fp = 272, .entry_sp = 424,
 .fast_call_fp = 240, .fast_call_pc = 248, .entry_saves_fast_call = false},
{.major = 13, .minor = 6, .builtin_entries = 88, .exit_fp = 320, .entry_sp = 472,
 .fast_call_fp = 296, .fast_call_pc = 288, .entry_saves_fast_call = true},
