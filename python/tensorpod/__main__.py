from tensorpod._cli import main

raise SystemExit(main())
