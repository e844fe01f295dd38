# shellcheck shell=bash
# Completion of perfctl for bash-completion. perfctl itself says what may come next; see
# client/complete.h.

_perfctl() {
    local cur words cword kind offset
    _init_completion -n =: || return
    {
        read -r kind offset
        mapfile -t COMPREPLY < <(cut -f 1)
    } < <("$1" __complete "${words[@]:1:cword}" 2>/dev/null)

    # Bash replaces only what follows the "=" of an option.
    [[ $cur != --*=* ]] || cur=${cur#*=}
    case $kind in
    words) __ltrim_colon_completions "$cur" ;;
    files) _filedir ;;
    directories) _filedir -d ;;
    users) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
    pids) _pids ;;
    program)
        COMP_WORDS=("${words[@]}") COMP_CWORD=$cword
        _command_offset "$offset"
        ;;
    esac
}

complete -F _perfctl perfctl
