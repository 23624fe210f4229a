from krylovgpu.cli import main

main()
