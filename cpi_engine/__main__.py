from cpi_engine.cli import main

main()
