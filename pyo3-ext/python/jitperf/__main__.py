"""`python -m jitperf`. The program takes this module over, so the work is done elsewhere."""

if __name__ == "__main__":
    from ._launcher import main

    main()
