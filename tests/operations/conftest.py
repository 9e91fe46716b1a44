from support.hosted import make_site_fixture  # noqa: F401
