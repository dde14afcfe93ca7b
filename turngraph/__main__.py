from turngraph.cli import main

main()
