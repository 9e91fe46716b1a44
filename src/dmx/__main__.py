from dmx.cli import main

main()
