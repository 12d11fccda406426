"""`fusion completion`"""

from argparse import ArgumentParser

SUMMARY = "print the shell code for tab completion"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))


def run_command(shell: str) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["fusion"], shell=shell))
    return 0
