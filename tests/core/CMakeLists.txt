ringlet_test(core FOLDERS . os LABELS threads)
