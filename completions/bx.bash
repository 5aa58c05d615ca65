# bash completion for bx. The candidates come from `bx __complete`.
# shellcheck shell=bash

_bx() {
    local typed=${COMP_WORDS[COMP_CWORD]} kind start answer words=() origins=() i
    # Readline splits words at "=" and ":", and bx must see them whole.
    for ((i = 1; i <= COMP_CWORD; i++)); do
        if ((i > 1)) && [[ ${COMP_WORDS[i]} == [=:] || ${COMP_WORDS[i - 1]} == [=:] ]]; then
            words[-1]+=${COMP_WORDS[i]}
        else
            words+=("${COMP_WORDS[i]}")
            origins+=("$i")
        fi
    done
    mapfile -t answer < <("$1" __complete "${words[@]}" 2>/dev/null)
    read -r kind start <<<"${answer[0]}"
    answer=("${answer[@]:1}")
    COMPREPLY=("${answer[@]%%$'\t'*}")

    local action=
    case $kind in
    files) action='file' ;;
    directories) action=directory ;;
    command)
        if declare -F _command_offset >/dev/null; then
            _command_offset "${origins[start - 1]}"
            return
        fi
        if [ "${origins[start - 1]}" = "$COMP_CWORD" ]; then action='command'; else action='file'; fi
        ;;
    esac
    if [ -n "$action" ]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -A "$action" -- "$typed")
    elif [[ ${COMPREPLY[0]-} == *= ]]; then
        compopt -o nospace 2>/dev/null
    fi
    return 0
}

complete -F _bx bx
