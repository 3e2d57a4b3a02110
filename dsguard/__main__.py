from dsguard.cli import main

main()
