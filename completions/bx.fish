# fish completion for bx. The candidates come from `bx __complete`.

function __bx_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l answer ($words[1] __complete $words[2..] "$typed" 2>/dev/null)
    string join \n -- $answer[2..]
    switch "$answer[1]"
        case files
            __fish_complete_path "$typed"
        case directories
            __fish_complete_directories "$typed"
        case 'command *'
            set -l start (math (string split ' ' $answer[1])[2] + 1)
            complete --do-complete (string join ' ' -- (string escape -- $words[$start..]) "$typed")
    end
end

complete --command bx --no-files --arguments '(__bx_complete)'
