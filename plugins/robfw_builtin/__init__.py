"""The plugins that come with robfw. `hooks` offers them, through the same entry point as anyone's."""
