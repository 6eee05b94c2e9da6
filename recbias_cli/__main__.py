from recbias_cli.cli import main

main()
