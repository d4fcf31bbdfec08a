from evalrun.cli.app import main

main()
