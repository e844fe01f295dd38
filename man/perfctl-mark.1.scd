perfctl-mark(1)

# NAME

perfctl-mark - give a name to a moment of a recording

# SYNOPSIS

*perfctl mark* _NAME_ [_SESSION_] [*--at* _TIME_]

# DESCRIPTION

A mark's name stands for its time wherever a _TIME_ is taken: "--since deploy",
"--at deploy --for 30s". Whoever can see a session can mark it. Marks outlast
restarts, expire with the data around them, and go into a snapshot file if they
are in its window or at its very end. perf.data has none.

A name is at most 128 bytes of UTF-8, without control characters or a ~. The
case of the letters A to Z and spaces at either end do not matter. *mark* refuses a
name that reads as a time, such as now, or starts as @1 or 03:12 do. If a
script gives the first kind over the socket, the time wins.

A name may be given again. It then means the latest of its marks, _NAME_~1 the
one before, and so on. A session keeps at most 10,000 marks.

*perfd* adds the mark deploy:_SERVICE_ by itself when a container, a unit or a
program starts another build than it ran under that path before, and that runs
for 3 seconds. It adds none while the session has 5,000 marks.

A mark must lie in the recording, so a session that has stopped needs *--at*.
Otherwise the exit status is 4.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
