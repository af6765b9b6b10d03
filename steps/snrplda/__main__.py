from snrplda.cli.main import main

main()
