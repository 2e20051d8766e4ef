from slarconsole.cli import main

main()
