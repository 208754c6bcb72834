from robfw.cli import main

main()
