#compdef tenon
# Zsh completion for tenon. Commands and options come from its help.
if (( CURRENT == 2 )); then
    compadd -- $($words[1] help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p')
elif [[ $words[CURRENT-1] == --device ]]; then
    compadd auto gpu cpu host
elif [[ $words[CURRENT-1] == --precision ]]; then
    compadd fp32 tf32 bf16 fp16 fp64
elif [[ $PREFIX == -* ]]; then
    compadd -- $($words[1] help $words[2] 2>/dev/null | sed -n 's/^  \(--[a-z0-9-]*\).*/\1/p')
else
    _files
fi
