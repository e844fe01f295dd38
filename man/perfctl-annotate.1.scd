perfctl-annotate(1)

# NAME

perfctl-annotate - show a function's lines and instructions, with the share of each

# SYNOPSIS

*perfctl annotate* _FUNCTION_ [_SESSION_] [_OPTIONS_]

# DESCRIPTION

Shows the source of one function and then its machine code, in Intel syntax on
x86. Each share is of the function's own total. A function of an interpreted
language has only its source.

_FUNCTION_ is a name as *perfctl-report*(1) shows it, a pattern, or a name without
its scope or a compiler's suffix, as *total* is for *Cart::total*. The name of an
inlined call stands for the function that it is inlined in. If it means no
function or several, the candidates are listed, and the exit status is 1.

*Self* is the time in a line or an instruction itself. *Total* adds the calls that
were inlined there, and with *--children* those that were made there. Above each
run of instructions is its line, with the inlined calls that lead to it. *>* marks
the target of a jump, and an arrow says whether a jump goes up or down. A sample
usually falls on the instruction after the one that was slow.

A session keeps the code of the functions that it has sampled, and a snapshot
file has that of its window. Otherwise the code is read from the file, if that is
of the same build. Lines need debug information. The last lines of the answer say
what is missing, and why.

*--children*
	Also count, at each call, the time of what it calls. This is implied for a
	function that has no samples of its own.

*--wall*; *--memory*; *--heap*
	Count wall time or memory, as *perfctl-report*(1) does, at the calls that
	lead to it.

*--only* source|code
	Show only that part.

*--whole*
	Show everything. Without this, a list of more than 80 rows keeps only those
	near a row with 1% or more.

*--build* _ID_; *--start* _N_
	Choose among functions of one name, by the columns in the list of
	candidates. *--dso* chooses by file.

# SOURCE FILES

*perfctl* reads them itself, with your rights. It says so if one is not the file
that was compiled, by its MD5 where the compiler recorded that, or if it is too
short or newer than the build.

*--source-map* _OLD_=_NEW_
	Files that were built under the directory _OLD_ are under _NEW_.

*--source-dir* _DIR_
	Look under _DIR_ for the longest end of each path that is there.

Both can be repeated. They are tried in that order, then the path under
*--symfs*, and then the path itself.

# EXAMPLES

```
perfctl annotate checkout web --at 03:12 --for 30s
perfctl annotate main web --children --only source
perfctl annotate parse -i incident.perfd --source-map /build/app=$HOME/app
```

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
