#compdef perfctl
# perfctl itself says what may come next; see client/complete.h.

local -a lines=("${(@f)$(${(Q)words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
local -a kind=(${=lines[1]}) candidates=("${(@)lines[2,-1]}")

compset -P 1 '--*='
case $kind[1] in
words)
    candidates=("${(@)${(@)candidates//:/\\:}/$'\t'/:}")
    _describe perfctl candidates
    ;;
files) _files ;;
directories) _files -/ ;;
users) _users ;;
pids) _pids ;;
program)
    shift $kind[2] words
    (( CURRENT -= kind[2] ))
    _normal
    ;;
esac
