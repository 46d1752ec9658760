from traumasurv.cli.app import main

main()
