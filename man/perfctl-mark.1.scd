perfctl-mark(1)

# NAME

perfctl-mark - give a name to a moment of a recording

# SYNOPSIS

*perfctl mark* _NAME_ [_SESSION_] [*--at* _TIME_]

# DESCRIPTION

A mark is a name for a point in time, such as a deployment. Any option that takes a
_TIME_ also takes the name of a mark:

```
perfctl mark deploy web
perfctl report web --since deploy
```

Without *--at*, the mark is placed at the present moment. A mark must lie within the
recording, or the exit status is 4, so a stopped session needs *--at*.

Administrators and a session's owner can add marks. Marks survive restarts, and expire
with the data around them. A snapshot file includes the marks in its window or at its
very end. perf.data has no marks. A session keeps at most 10,000.

# NAMES

A name is at most 128 bytes of UTF-8, without control characters or a ~. The case of the
letters A to Z, and spaces at either end, do not matter. *mark* refuses a name that
could be read as a time, such as "now", or that starts like @1 or 03:12. If a script
creates a mark called "now" over the socket, queries still read that word as a time.

You can reuse a name. _NAME_ then means the latest mark of that name, _NAME_~1 the one
before, and so on.

*perfd* adds the mark deploy:_SERVICE_ automatically when a container, a unit or a
program executes a different build from the same path, and that build runs for 3
seconds. A session keeps the latest 5,000 marks whose names begin with deploy:.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
