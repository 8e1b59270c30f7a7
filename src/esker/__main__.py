from esker.cli.program import main

main()
