from tourwatch_server.cli import main

main()
