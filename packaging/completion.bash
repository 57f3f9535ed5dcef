# Bash completion for tenon. Commands and options come from its help.
_tenon() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices=
    if [ "$COMP_CWORD" = 1 ] || [ "$previous" = help ]; then
        choices=$("$1" help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p')
    elif [ "$previous" = --device ]; then
        choices="auto gpu cpu host"
    elif [ "$previous" = --precision ]; then
        choices="fp32 tf32 bf16 fp16 fp64"
    elif [[ $word == -* ]]; then
        choices=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(--[a-z0-9-]*\).*/\1/p')
    fi
    # shellcheck disable=SC2207
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _tenon tenon
