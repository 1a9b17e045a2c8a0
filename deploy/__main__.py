from liftwatch.deploy.cli import main

main()
